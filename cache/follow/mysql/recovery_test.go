package mysql

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (s *servers) testRecovery(t *testing.T) {
	reset := either(s, "RESET MASTER", "RESET BINARY LOGS AND GTIDS")
	// missed changes rows while no follower runs.
	missed := func(b *bench) {
		b.read("1", "2")
		b.exec("UPDATE items SET v = 'new' WHERE id = 1", "INSERT INTO items VALUES (7, 'new')")
	}
	// startedAfresh checks that the follower made up for it without the log.
	startedAfresh := func(t *testing.T, b *bench, cause string) {
		b.launch(b.client, b.options())
		b.awaitLog("cleared the caches")
		assert.Contains(t, b.log.String(), cause)
		assert.Empty(t, b.cached())
		b.awaitInFilter("1", "7")
	}
	stopped := func(t *testing.T) *bench {
		b := s.bench(t).start()
		require.NoError(t, b.stop())
		return b
	}
	restless := func(t *testing.T) *bench {
		b := s.bench(t)
		b.heartbeat = 50 * time.Millisecond
		return b.start()
	}

	t.Run("a first start", func(t *testing.T) {
		b := s.bench(t)
		missed(b)
		startedAfresh(t, b, "no saved position")
	})

	t.Run("a later start, some files on", func(t *testing.T) {
		b := stopped(t)
		b.exec("FLUSH BINARY LOGS")
		missed(b)
		b.exec("FLUSH BINARY LOGS")
		assert.Equal(t, []string{"2"}, b.start().cached())
		b.awaitInFilter("7")
	})

	t.Run("a position that the first release saved", func(t *testing.T) {
		b := stopped(t)
		p := b.saved()
		s.redis.OnEach(t, "SET", b.bookmark().Key,
			fmt.Sprintf(`{"file":%q,"offset":%d,"origin":{"server":1,"created":%d}}`, p.File, p.Offset, p.Origin.Created))
		missed(b)
		assert.Equal(t, []string{"2"}, b.start().cached())
	})

	t.Run("a cache that was not followed before", func(t *testing.T) {
		b := stopped(t)
		b.launch(b.client, b.options("-cache", b.name+".c"))
		b.awaitLog("no saved position")
	})

	t.Run("a damaged position", func(t *testing.T) {
		b := stopped(t)
		missed(b)
		s.redis.OnEach(t, "SET", b.bookmark().Key, `{"file":`)
		startedAfresh(t, b, "no saved position")
	})

	t.Run("a purged log", func(t *testing.T) {
		b := stopped(t)
		missed(b)
		b.exec("FLUSH BINARY LOGS")
		b.await("the old files are purged", func() bool { // the server keeps them while they are in use
			current := b.mark().File
			b.exec("PURGE BINARY LOGS TO '" + current + "'")
			var oldest string
			columns := either(s, []any{&oldest, new(int)}, []any{&oldest, new(int), new(string)})
			require.NoError(t, b.db.QueryRow("SHOW BINARY LOGS").Scan(columns...))
			return oldest == current
		})
		startedAfresh(t, b, "position is gone")
	})

	t.Run("a reset log in which the position exists again", func(t *testing.T) {
		b := s.bench(t)
		b.exec(reset)
		end := b.mark()
		require.NoError(t, b.start().stop())
		old := b.saved()
		old.Offset = end.Offset
		require.NoError(t, b.bookmark().Save(t.Context(), old))
		missed(b)
		b.await("the next second", func() bool { return time.Now().Unix() > int64(old.Origin.Created) })
		b.exec(reset)
		require.Equal(t, end, b.mark())
		startedAfresh(t, b, "another file now")
	})

	t.Run("a reset under a running follower", func(t *testing.T) {
		b := restless(t)
		for _, before := range [][]string{nil, {"FLUSH BINARY LOGS"}} { // the file's name stays, or goes
			b.exec(before...)
			b.settle()
			b.await("the next second", func() bool { return time.Now().Unix() > int64(b.saved().Origin.Created) })
			b.read("1")
			b.log.Reset()
			b.exec(reset, "UPDATE items SET v = UUID_SHORT() WHERE id = 1")
			b.awaitLog("cleared the caches")
			assert.Empty(t, b.cached())
		}
	})

	t.Run("a quiet log is no fault", func(t *testing.T) {
		b := restless(t)
		checks := func() (n int) {
			counter := either(s, "Com_show_binlog_status", "Com_show_binary_log_status")
			require.NoError(t, b.db.QueryRow("SHOW GLOBAL STATUS LIKE '"+counter+"'").Scan(new(string), &n))
			return n
		}
		awaitChecks := func() {
			before := checks()
			b.await("the follower has looked three times for the log's end", func() bool { return checks() >= before+3 })
		}
		awaitChecks() // past all that settle wrote
		b.log.Reset()
		awaitChecks()
		assert.Empty(t, b.log.String())
	})

	t.Run("heartbeats that piled up are no fault", func(t *testing.T) {
		db, err := openDatabase("", s.mariadb.DSN())
		require.NoError(t, err)
		defer func() { _ = db.Close() }()
		old := &replication.BinlogEvent{Header: &replication.EventHeader{LogPos: 4}, Event: &replication.HeartbeatEvent{}}
		idle := idleCheck{db: db, grace: time.Hour}
		for range 3 {
			require.NoError(t, idle.observe(t.Context(), old, "bin.000001"))
		}
		idle.grace = 0
		assert.ErrorContains(t, idle.observe(t.Context(), old, "bin.000001"), "the log has moved")
	})

	t.Run("a database that crashes, and then comes back with no log", func(t *testing.T) {
		b := s.bench(t).start()
		b.read("1", "2")
		s.mariadb.Restart(t)
		b.exec("UPDATE items SET v = 'new' WHERE id = 1")
		b.settle()
		assert.Equal(t, []string{"2"}, b.cached())
		assert.Equal(t, 1, strings.Count(b.log.String(), "cleared"), b.log.String())

		s.mariadb.Restart(t, "--skip-log-bin")
		assert.ErrorContains(t, b.awaitEnd(), "log_bin is OFF and must be ON")
	})
}
