package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/mariadbtest"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// asFollower in the environment makes the test binary act as the program itself.
const asFollower = "BINLOG_TEST_RUN_MAIN"

// patience bounds every wait. It is far above what a busy machine needs.
const patience = 30 * time.Second

func TestMain(m *testing.M) {
	if os.Getenv(asFollower) != "" {
		main()
	}
	redistest.Main(m)
}

// servers are shared by the tests under TestOnMariaDB.
type servers struct {
	mariadb *mariadbtest.Server
	redis   *redistest.Server
	count   atomic.Int32
}

func TestOnMariaDB(t *testing.T) {
	s := &servers{
		mariadb: mariadbtest.Start(t, "--server-id=1", "--log-bin=bin", "--binlog-format=ROW", "--binlog-row-metadata=FULL",
			"--binlog-ignore-db=unlogged", "--innodb-flush-log-at-trx-commit=2", "--secure-file-priv="),
		redis: redistest.Start(t, redistest.Single),
	}
	t.Run("rows", s.testRows)
	t.Run("keys", s.testKeys)
	t.Run("statements", s.testStatements)
	t.Run("delivery", s.testDelivery)
	t.Run("setup", s.testSetup)
	t.Run("two shops", s.testTwoShops)
	t.Run("recovery", s.testRecovery) // last, since it leaves the server without a log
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
	t       *testing.T
	name    string // of the database and the filter, and the start of the caches' names
	db      *sql.DB
	client  rueidis.Client
	filter  *bloom.Filter
	loaders []*cache.Loader[string, string]
	log     syncBuffer
	stop    func() error // ends the follower, and returns its error
	ended   chan struct{}
}

const (
	items  = "CREATE TABLE items (id INT PRIMARY KEY, v VARCHAR(20))"
	absent = "(absent)"
)

// bench runs the statements, or with none makes the rows 1, 2 and 3.
func (s *servers) bench(t *testing.T, statements ...string) *bench {
	b := &bench{servers: s, t: t, name: fmt.Sprint("db", s.count.Add(1)), db: s.mariadb.DB(t), client: s.redis.Client(t)}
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
	if errors.Is(err, sql.ErrNoRows) || errors.Is(readingError(mapping{}, err), errNoTable) {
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

func (b *bench) options(more ...string) options { return b.parse(b.args(more...)) }

func (b *bench) parse(args []string) options {
	opts, err := parseFlags(args, nil)
	require.NoError(b.t, err)
	return opts
}

// launch starts a follower on client, with an empty log.
func (b *bench) launch(client rueidis.Client, opts options) {
	b.log.reset()
	ctx, cancel := context.WithCancel(b.t.Context())
	ended := make(chan struct{})
	var err error
	go func() {
		defer close(ended)
		err = follow(ctx, client, opts, slog.New(slog.NewTextHandler(&b.log, nil)))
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
	page, err := os.ReadFile("../../docs/binlog.md")
	require.NoError(t, err)
	found := regexp.MustCompile(pattern).Find(page)
	require.NotNil(t, found, pattern)
	return string(found)
}

func (b *bench) saved() position {
	p, err := newBookmark(b.client, b.options().mappings).load(b.t.Context())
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
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("waited in vain until %s; the follower logged:\n%s", what, b.log.String())
		}
	}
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
func (b *bench) read(keys ...string) []string {
	b.t.Helper()
	var values [2][]string
	for i, loader := range b.loaders {
		for _, key := range keys {
			value, err := loader.Get(b.t.Context(), key)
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

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *syncBuffer) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *syncBuffer) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *syncBuffer) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text.Reset()
}
