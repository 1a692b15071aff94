package mysql

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/cache/follow/internal/engine"
	"github.com/shopcache/shopcache/cache/follow/internal/followtest"
)

// permits lets a semi-synchronous replica confirm one commit for each element, and all once it is closed.
type permits chan struct{}

func (p permits) HandleEvent(event *replication.BinlogEvent) error {
	if event.Header.EventType == replication.XID_EVENT {
		<-p
	}
	return nil
}

func (s *servers) attachReplica(r *followtest.Rig, d *database) (confirmOne, confirmAll func()) {
	s.stall(r)
	server, err := d.state(r.Context())
	require.NoError(r, err)
	cfg, allowed := d.syncerConfig(server, nil), make(permits, 1)
	cfg.SemiSyncEnabled, cfg.SynchronousEventHandler, cfg.HeartbeatPeriod, cfg.ReadTimeout = true, allowed, 0, 0
	replica := replication.NewBinlogSyncer(cfg)
	_, err = replica.StartSync(gomysql.Position{Name: server.end.File, Pos: server.end.Offset})
	require.NoError(r, err)
	confirmAll = sync.OnceFunc(func() { close(allowed) })
	r.Cleanup(replica.Close)
	r.Cleanup(confirmAll)
	return func() { allowed <- struct{}{} }, confirmAll
}

// onMariaDB returns a rig, and a function that reads the server's status.
func onMariaDB(t *testing.T) (*servers, *followtest.Rig, *database, func(string) string) {
	s := start(t)
	if s.mariadb.IsMySQL() {
		t.Skip("MySQL's commits show by their GTIDs")
	}
	r := s.subject().Rig(t, "CREATE TABLE $t (id INT PRIMARY KEY, v VARCHAR(20), padding TEXT)", "INSERT INTO $t VALUES (1, 'old', ''), (2, 'old', '')")
	d, err := openDatabase("the DSN", s.mariadb.DSN())
	require.NoError(t, err)
	t.Cleanup(func() { _ = d.Close() })
	return s, r, d, func(name string) string {
		values, err := d.variables(t.Context(), "SHOW STATUS LIKE '"+name+"'")
		require.NoError(t, err)
		return values[name]
	}
}

func inBackground(r *followtest.Rig, statement string) <-chan error {
	done := make(chan error, 1)
	go func() { done <- r.Try(statement) }()
	return done
}

// Only a transaction's first event says which commit it is. A savepoint, like MySQL's BEGIN, comes after that.
func (s *servers) testTakeoverDuringAStall(t *testing.T) {
	r, streamed := s.subject().Rig(t), make(chan struct{}, 2)
	r.Exec("CREATE TABLE $t_other (id INT)")
	cfg := r.Mapped(func(c follow.Change) []cache.Ref {
		streamed <- struct{}{}
		return []cache.Ref{r.Loader.Ref(c.New.Text("id"))}
	}, "id")
	cfg.InvalidateAgain = time.Millisecond
	first := r.Start(cfg)
	stalled := func(times int) {
		r.Await("the commit is streamed", func() bool { return len(streamed) == times })
		since := time.Now()
		r.Await("it has stalled for long", func() bool {
			assert.Equal(t, []string{"old"}, r.Read("1"))
			return time.Since(since) > time.Second
		})
	}

	tx, err := r.DB.Begin()
	require.NoError(t, err)
	for _, statement := range []string{"INSERT INTO $t_other VALUES (1)", "SAVEPOINT s", "UPDATE $t SET v = 'new' WHERE id = 1"} {
		_, err := tx.Exec(r.SQL(statement))
		require.NoError(t, err)
	}
	release, committed := s.stall(r), make(chan error, 1)
	go func() { committed <- tx.Commit() }()
	stalled(1)
	require.NoError(t, first.Close())
	second := r.Launch(r.Client, cfg)
	stalled(2)

	release()
	require.NoError(t, <-committed)
	r.Await("the row is dealt with", func() bool { return second.Stats().Rows == 1 })
	assert.Equal(t, []string{"new"}, r.Read("1"))
}

// The stream begins behind the commit, so it is the first clear that must wait for it.
func (s *servers) testFirstStartDuringAStall(t *testing.T) {
	r := s.subject().Rig(t)
	r.Read("1")
	release := s.stall(r)
	committed := inBackground(r, "UPDATE $t SET v = 'new' WHERE id = 1")
	r.Await("the commit waits", func() bool {
		var name, sessions string
		require.NoError(t, r.DB.QueryRow("SHOW STATUS LIKE 'rpl_semi_sync_%_wait_sessions'").Scan(&name, &sessions))
		return sessions == "1"
	})
	r.Launch(r.Client, r.Config())
	r.AwaitLog("following")
	since := time.Now()
	r.Await("it has stalled for long", func() bool {
		r.Read("1")
		return time.Since(since) > time.Second
	})
	assert.EqualValues(t, 1, r.Loads.Load(), "the clear came too early")

	release()
	require.NoError(t, <-committed)
	r.AwaitValue("1", "new")
}

// The first commit then sets the snapshot to its own offset in the old file, under the new file's name.
func TestMariaDBCommitThatFillsItsFileBehindOneThatWaits(t *testing.T) {
	s, r, d, status := onMariaDB(t)
	streamed := make(chan struct{}, 2)
	f := r.Start(r.Mapped(func(c follow.Change) []cache.Ref {
		streamed <- struct{}{}
		return []cache.Ref{r.Loader.Ref(c.New.Text("id"))}
	}, "id"))
	r.Exec("CREATE TABLE filler AS SELECT REPEAT('x', 40000) AS padding", "SET GLOBAL max_binlog_size = 65536")
	confirmOne, confirmAll := s.attachReplica(r, d)

	first := inBackground(r, "UPDATE $t SET v = 'new' WHERE id = 1")
	r.Await("the first commit waits", func() bool { return status("rpl_semi_sync_master_wait_sessions") == "1" })
	second := inBackground(r, "UPDATE $t SET v = 'new', padding = REPEAT('x', 30000) WHERE id = 2")
	r.Await("both are streamed", func() bool { return len(streamed) == 2 })
	confirmOne()
	require.NoError(t, <-first)
	since := time.Now()
	r.Await("the second has stalled for long", func() bool {
		assert.Equal(t, []string{"old"}, r.Read("2"))
		return time.Since(since) > time.Second
	})
	assert.LessOrEqual(t, f.Stats().Rows, int64(1))

	confirmAll()
	require.NoError(t, <-second)
	r.Await("both rows are dealt with", func() bool { return f.Stats().Rows == 2 })
	assert.Equal(t, []string{"new", "new"}, r.Read("1", "2"))
}

// A thread can lose the CPU for any time between its write to the log and its wait for a replica.
func TestMariaDBCommitThatIsSlowToBeginItsWait(t *testing.T) {
	_, _, d, _ := onMariaDB(t)
	server, err := d.state(t.Context())
	require.NoError(t, err)
	file, end := server.end.File, server.end.Offset
	shown, slow := inFile(file, uint64(end-100)), inFile(file, uint64(end+100))
	d.horizon.pass(engine.Commit{}, position{File: file, Offset: end - 200})
	d.horizon.pass(shown, server.end)
	d.horizon.pass(slow, position{File: file, Offset: end + 200})

	_, err = d.Visible(t.Context())
	require.NoError(t, err)
	d.horizon.drainedAt = time.Now().Add(-time.Hour)
	visible, err := d.Visible(t.Context())
	require.NoError(t, err)
	assert.True(t, visible(shown))
	assert.False(t, visible(slow))
}

func TestMariaDBFirstClearComesThoughTheSnapshotStaysShortOfTheEnd(t *testing.T) {
	s, r, d, status := onMariaDB(t)
	short := func() bool {
		server, err := d.state(t.Context())
		require.NoError(t, err)
		return status("binlog_snapshot_position") != strconv.Itoa(int(server.end.Offset))
	}
	// That takes a checkpoint behind a commit that waits. Now and then it comes ahead of the commit.
	r.Await("the snapshot is short", func() bool {
		r.Exec("UPDATE $t SET padding = UUID()", "FLUSH BINARY LOGS")
		release := s.stall(r)
		committed := inBackground(r, "UPDATE $t SET padding = UUID()")
		r.Await("the commit waits", func() bool { return status("rpl_semi_sync_master_wait_sessions") == "1" })
		file := status("binlog_snapshot_file")
		r.Await("the file has its checkpoint", func() bool {
			var info, unused string
			for n := 0; info != file; n++ {
				event := r.DB.QueryRow(fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' LIMIT %d, 1", file, n))
				if event.Scan(&unused, &unused, &unused, &unused, &unused, &info) != nil {
					return false
				}
			}
			return true
		})
		release()
		require.NoError(t, <-committed)
		return short()
	})
	r.Start(r.Config())
}
