package mysql

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/follow/internal/command"
	"github.com/shopcache/shopcache/cache/follow/internal/engine"
	"github.com/shopcache/shopcache/cache/follow/internal/followtest"
	"github.com/shopcache/shopcache/internal/testkit/dbserver"
	"github.com/shopcache/shopcache/internal/testkit/mariadbtest"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const patience = followtest.Patience

func TestMain(m *testing.M) { followtest.Main(m, Main) }

// servers are shared by the tests under TestOnMariaDB.
type servers struct {
	mariadb *mariadbtest.Server
	redis   *redistest.Server
	count   atomic.Int32
}

func start(tb testing.TB, args ...string) *servers {
	return &servers{
		mariadb: mariadbtest.Start(tb, append(args, "--server-id=1", "--log-bin=bin", "--binlog-format=ROW", "--binlog-row-metadata=FULL",
			"--binlog-ignore-db=unlogged", "--innodb-flush-log-at-trx-commit=2", "--secure-file-priv=", "--default-time-zone=+00:00")...),
		redis: redistest.Start(tb, redistest.Single),
	}
}

func TestOnMariaDB(t *testing.T) {
	s := start(t)
	t.Run("mapping", func(t *testing.T) { s.subject().TestMapping(t) })
	t.Run("promises", s.subject().TestDelivery)
	t.Run("rows", s.testRows)
	t.Run("keys", s.testKeys)
	t.Run("columns", s.testColumns)
	t.Run("cascades", s.testCascades)
	t.Run("statements", s.testStatements)
	t.Run("delivery", s.testDelivery)
	t.Run("setup", s.testSetup)
	t.Run("recovery", s.testRecovery) // last, since it leaves the server without a log
}

func TestMariaDBCommitThatShowsLate(t *testing.T) {
	if dbserver.MySQLInstead() != "" {
		servers := start(t, "--gtid-mode=ON", "--enforce-gtid-consistency", "--plugin-load-add=semisync_source.so")
		t.Run("in mid-file", servers.subject().TestStalledCommit)
		t.Run("while another follower takes over", servers.testTakeoverDuringAStall)
		t.Run("at the first start", servers.testFirstStartDuringAStall)
		return
	}
	servers := start(t)
	s := servers.subject()
	t.Run("in mid-file", s.TestStalledCommit)
	t.Run("while another follower takes over", servers.testTakeoverDuringAStall)
	t.Run("at the first start", servers.testFirstStartDuringAStall)
	t.Run("with a checkpoint behind it", func(t *testing.T) {
		s := servers.subject()
		s.Stall = func(r *followtest.Rig) func() {
			// The new file's checkpoint comes when InnoDB next syncs this row, which it does once a second.
			r.Exec("CREATE TABLE $t_other (id INT)", "INSERT INTO $t_other VALUES (1)", "FLUSH BINARY LOGS")
			return servers.stall(r)
		}
		s.TestStalledCommit(t)
	})
	t.Run("that fills its file", func(t *testing.T) {
		s.Prepare = []string{"FLUSH BINARY LOGS", "SET GLOBAL max_binlog_size = 4096", "ALTER TABLE $t ADD padding TEXT DEFAULT (REPEAT('x', 5000))"}
		s.TestStalledCommit(t)
	})
}

func TestMariaDBFollowersKilledAtRandom(t *testing.T) { start(t).subject().TestStorm(t) }

func TestMariaDBMillionRows(t *testing.T) { start(t).subject().TestMillionRows(t) }

func BenchmarkLag(b *testing.B) { start(b).subject().BenchmarkLag(b) }

func (s *servers) subject() *followtest.Subject {
	return &followtest.Subject{Open: Open, Flag: "mysql", Driver: "mysql", Address: s.mariadb.DSN(), Redis: s.redis, Stall: s.stall}
}

// stall turns on semi-synchronous replication, with no replica.
func (s *servers) stall(r *followtest.Rig) (release func()) {
	set := "SET GLOBAL rpl_semi_sync_" + either(s, "master", "source")
	r.Exec(set+"_wait_point = AFTER_SYNC", set+"_timeout = 600000", set+"_enabled = ON")
	return func() { r.Exec(set + "_enabled = OFF") }
}

// either picks what the server's dialect needs.
func either[T any](s *servers, onMariaDB, onMySQL T) T {
	if s.mariadb.IsMySQL() {
		return onMySQL
	}
	return onMariaDB
}

// bench is a database with the table items, two caches of it, and their filter.
type bench struct {
	*servers
	t         *testing.T
	name      string // of the database and the filter, and the start of the caches' names
	db        *sql.DB
	client    rueidis.Client
	filter    *bloom.Filter
	loaders   []*cache.Loader[string, string]
	heartbeat time.Duration
	log       followtest.Log
	stop      func() error // ends the follower, and returns its error
	ended     chan struct{}
}

const (
	items  = "CREATE TABLE items (id INT PRIMARY KEY, v VARCHAR(20))"
	absent = "(absent)"
)

// bench runs the statements, or with none makes the rows 1, 2 and 3.
func (s *servers) bench(t *testing.T, statements ...string) *bench {
	b := &bench{servers: s, heartbeat: time.Second, t: t, name: fmt.Sprint("db", s.count.Add(1)), db: s.mariadb.DB(t), client: s.redis.Client(t)}
	_, err := b.db.Exec("CREATE DATABASE " + b.name)
	require.NoError(t, err)
	if statements == nil {
		statements = []string{items, "INSERT INTO items VALUES (1, 'old'), (2, 'old'), (3, 'old')"}
	}
	b.exec(statements...)

	b.filter, err = bloom.New(b.client, bloom.Config{Name: b.name, Capacity: 100_000})
	require.NoError(t, err)
	t.Cleanup(func() { _ = b.filter.Close() })
	for _, suffix := range []string{".a", ".b"} {
		loader, err := cache.New(b.client, cache.Config[string, string]{Name: b.name + suffix, Load: b.load, LocalSize: -1, RedisTimeout: patience})
		require.NoError(t, err)
		t.Cleanup(func() { _ = loader.Close() })
		b.loaders = append(b.loaders, loader)
	}
	return b
}

func (b *bench) load(ctx context.Context, key string) (v string, err error) {
	err = b.db.QueryRowContext(ctx, "SELECT v FROM "+b.name+".items WHERE id = ?", key).Scan(&v)
	if errors.Is(err, sql.ErrNoRows) || errorNumber(err) == gomysql.ER_NO_SUCH_TABLE || errorNumber(err) == gomysql.ER_BAD_DB_ERROR {
		return absent, nil
	}
	return v, err
}

// exec runs statements in a session of their own, with $db for the database's name.
func (b *bench) exec(statements ...string) {
	b.t.Helper()
	db := b.mariadb.DB(b.t)
	defer func() { _ = db.Close() }()
	db.SetMaxOpenConns(1)
	for _, statement := range slices.Concat([]string{"USE $db"}, statements) {
		_, err := db.Exec(strings.ReplaceAll(statement, "$db", b.name))
		require.NoError(b.t, err, statement)
	}
}

func (b *bench) args(more ...string) []string {
	return append([]string{
		"-mysql", b.mariadb.DSN(), "-redis", b.redis.Addrs()[0], "-again", "10ms",
		"-table", b.name + ".items", "-key", "id", "-cache", b.name + ".a," + b.name + ".b", "-filter", b.name, "-capacity", "100,000",
	}, more...)
}

func (b *bench) options(more ...string) command.Options { return b.parse(b.args(more...)) }

func (b *bench) parse(args []string) command.Options {
	opts, err := program.Parse(args, nil)
	require.NoError(b.t, err)
	return opts
}

// launch starts a follower on client, with an empty log.
func (b *bench) launch(client rueidis.Client, opts command.Options) {
	b.log.Reset()
	ctx, cancel := context.WithCancel(b.t.Context())
	ended := make(chan struct{})
	p, heartbeat := program, b.heartbeat
	p.Connect = func(field, dsn, _ string) (engine.Database, error) {
		db, err := openDatabase(field, dsn)
		db.heartbeat = heartbeat
		return db, err
	}
	var err error
	go func() {
		defer close(ended)
		err = p.Follow(ctx, client, opts, slog.New(slog.NewTextHandler(&b.log, nil)))
	}()
	stop := func() error { cancel(); <-ended; return err }
	b.stop, b.ended = stop, ended
	b.t.Cleanup(func() { _ = stop() })
}

// start starts a follower and lets it catch up.
func (b *bench) start() *bench {
	b.t.Helper()
	b.launch(b.client, b.options())
	b.settle()
	return b
}

// fromTheDocs returns the first match in the follower's manual.
func fromTheDocs(t *testing.T, pattern string) string {
	page, err := os.ReadFile("../../../docs/followers.md")
	require.NoError(t, err)
	found := regexp.MustCompile(pattern).Find(page)
	require.NotNil(t, found, pattern)
	return string(found)
}

// bookmark is where the first release kept the position for these flags.
func (b *bench) bookmark() engine.Bookmark {
	link := `["%[1]s" "items" "id" "%[1]s.%[2]s" "%[1]s"]`
	digest := sha256.Sum256([]byte(fmt.Sprintf(link, b.name, "a") + fmt.Sprintf(link, b.name, "b")))
	return engine.Bookmark{Client: b.client, Key: fmt.Sprintf("binlog:%x", digest[:8]), Timeout: patience}
}

func (b *bench) saved() position {
	p, err := engine.Load[position](b.t.Context(), b.bookmark())
	require.NoError(b.t, err)
	return p
}

// mark writes something of no interest to the log, and returns the position after it.
func (b *bench) mark() (p position) {
	_, err := b.db.Exec("DROP VIEW IF EXISTS shop.mark")
	require.NoError(b.t, err)
	query, columns := "SHOW MASTER STATUS", []any{&p.File, &p.Offset, new(string), new(string)}
	if b.mariadb.IsMySQL() {
		query, columns = "SHOW BINARY LOG STATUS", append(columns, new(string))
	}
	require.NoError(b.t, b.db.QueryRow(query).Scan(columns...))
	return p
}

// settle waits until the saved position is past all that was committed.
func (b *bench) settle() {
	b.t.Helper()
	b.await("the position is saved", func() bool {
		end := b.mark()
		for range 20 {
			if p := b.saved(); p.File == end.File && p.Offset >= end.Offset {
				return true
			}
			time.Sleep(10 * time.Millisecond)
		}
		return false
	})
}

func (b *bench) await(what string, holds func() bool) {
	b.t.Helper()
	b.log.Await(b.t, what, holds)
}

func (b *bench) awaitLog(text string) {
	b.t.Helper()
	b.await("the log has "+text, func() bool { return strings.Contains(b.log.String(), text) })
}

// awaitEnd returns the error with which the follower ends by itself.
func (b *bench) awaitEnd() error {
	b.t.Helper()
	select {
	case <-b.ended:
	case <-time.After(patience):
		b.t.Fatalf("the follower still runs, and logged:\n%s", b.log.String())
	}
	return b.stop()
}

// read returns the keys' values, in which both caches must agree, and so caches them.
// It is strict, since the follower's Invalidators make the clears, and their messages may be on the way.
func (b *bench) read(keys ...string) []string {
	b.t.Helper()
	var values [2][]string
	for i, loader := range b.loaders {
		for _, key := range keys {
			value, err := loader.Strict().Get(b.t.Context(), key)
			require.NoError(b.t, err)
			values[i] = append(values[i], value)
		}
	}
	require.Equal(b.t, values[0], values[1])
	return values[0]
}

// cached returns the sorted keys that the first cache can read from Redis. An entry that was cleared stays there, unread.
func (b *bench) cached() []string {
	prefix, keys := "cache:"+b.name+".a:", []string{}
	for _, stored := range b.redis.Keys(b.t, prefix) {
		key := stored[len(prefix):]
		if strings.HasPrefix(key, "{") {
			continue // the roll and the log
		}
		in, err := b.loaders[0].Inspect(b.t.Context(), key)
		require.NoError(b.t, err)
		if in.InRedis {
			keys = append(keys, key)
		}
	}
	return keys
}

// awaitInFilter waits until the filter knows the keys, and is able to deny another.
func (b *bench) awaitInFilter(keys ...string) {
	b.t.Helper()
	ctx := b.t.Context()
	b.await("the filter has the keys", func() bool {
		return !b.filter.MayContain(ctx, "never") &&
			!slices.ContainsFunc(keys, func(key string) bool { return !b.filter.MayContain(ctx, key) }) &&
			!b.filter.MayContain(ctx, "never")
	})
}
