package outbox_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/outbox"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// patience bounds every wait. Only a failing test gets near it.
const patience = time.Minute

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	if orders := os.Getenv(childVariable); orders != "" {
		fmt.Fprintln(os.Stderr, runChild(orders))
		os.Exit(1)
	}
	defer dbtest.Stop()
	m.Run()
}

type (
	config = cache.Config[int, int]
	loader = cache.Loader[int, int]
)

// shop is a Redis and a database of one test's own. The prices 1 and 2 are 0 at first.
type shop struct {
	testing.TB
	name   string
	d      dbtest.Database
	db     *sql.DB
	srv    *redistest.Server
	client rueidis.Client
}

func newShop(tb testing.TB, d dbtest.Database) *shop {
	srv := redistest.Start(tb, redistest.Single)
	d.Exec(tb, "CREATE TABLE prices (id INT PRIMARY KEY, cents INT NOT NULL)", "INSERT INTO prices VALUES (1, 0), (2, 0)")
	return &shop{TB: tb, name: redistest.Name(tb), d: d, db: d.Open(tb), srv: srv, client: srv.Client(tb)}
}

func each(t *testing.T, test func(s *shop)) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) { test(newShop(t, d)) })
}

// pricesOf fills in a config. Each price has the tag "row <id>", and only an invalidation ends a copy.
func pricesOf(db *sql.DB, name string, cfg config) config {
	cfg.Name, cfg.Logger, cfg.LocalTTL, cfg.NotFoundTTL = name, quiet, time.Hour, time.Hour
	cfg.Tags = func(id, _ int) []string { return []string{tagOf(id)} }
	if cfg.Load == nil {
		cfg.Load = func(ctx context.Context, id int) (int, error) { return readPrice(ctx, db, id) }
	}
	return cfg
}

func tagOf(id int) string { return "row " + strconv.Itoa(id) }

func readPrice(ctx context.Context, db *sql.DB, id int) (cents int, err error) {
	err = db.QueryRowContext(ctx, fmt.Sprint("SELECT cents FROM prices WHERE id = ", id)).Scan(&cents)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, cache.ErrNotFound
	}
	return cents, err
}

func (s *shop) loader(client rueidis.Client, cfg config) *loader {
	cfg.RedisTimeout = patience
	l, err := cache.New(client, pricesOf(s.db, s.name, cfg))
	require.NoError(s, err)
	s.Cleanup(func() { _ = l.Close() })
	return l
}

// filter returns one that has the prices 1 and 2, unless it has been built before.
func (s *shop) filter(client rueidis.Client) *bloom.Filter {
	f, err := bloom.New(client, bloom.Config{Name: s.name, Capacity: 1000, RedisTimeout: patience, Logger: quiet})
	require.NoError(s, err)
	s.Cleanup(func() { _ = f.Close() })
	require.NoError(s, f.Rebuild(s.Context(), func(yield func(string, error) bool) { _ = yield("1", nil) && yield("2", nil) }))
	s.await("the filter", f.Ready)
	return f
}

func (s *shop) open() *outbox.Outbox { return s.openOn(s.client, s.db) }

func (s *shop) openOn(client rueidis.Client, db *sql.DB) *outbox.Outbox {
	o, err := outbox.Open(s.Context(), client, db, outbox.Config{Logger: quiet})
	require.NoError(s, err)
	s.Cleanup(func() { _ = o.Close() })
	return o
}

// set writes a price, whether or not there was one.
func (s *shop) set(tx *sql.Tx, id, cents int) {
	statement := fmt.Sprintf("UPDATE prices SET cents = %d WHERE id = %d", cents, id)
	if id > 2 {
		statement = fmt.Sprintf("INSERT INTO prices VALUES (%d, %d)", id, cents)
	}
	_, err := tx.ExecContext(s.Context(), statement)
	require.NoError(s, err)
}

// begin returns an open transaction that has set a price and added the Refs.
func (s *shop) begin(o *outbox.Outbox, id, cents int, refs ...cache.Ref) *sql.Tx {
	tx, err := s.db.BeginTx(s.Context(), nil)
	require.NoError(s, err)
	s.set(tx, id, cents)
	require.NoError(s, o.Add(s.Context(), tx, refs...))
	return tx
}

// commitAndDie changes a price from a writer that delivers nothing, and leaves no Loader behind.
func (s *shop) commitAndDie(cfg config, id, cents int) {
	l, o := s.loader(s.client, cfg), s.open()
	tx := s.begin(o, id, cents, l.Ref(id))
	require.NoError(s, o.Close())
	require.NoError(s, l.Close())
	require.NoError(s, tx.Commit())
}

func (s *shop) await(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		require.True(s, time.Now().Before(deadline), "waited in vain for %s", what)
	}
}

// price returns -1 for a row that was not found.
func (s *shop) price(l *loader, id int) int {
	s.Helper()
	cents, err := l.Get(s.Context(), id)
	if errors.Is(err, cache.ErrNotFound) {
		return -1
	}
	require.NoError(s, err)
	return cents
}

// cached is price, once that is in memory and so has been in Redis.
func (s *shop) cached(l *loader, id int) (cents int) {
	s.Helper()
	s.await("a copy", func() bool {
		before := l.Stats().LocalHits
		cents = s.price(l, id)
		return l.Stats().LocalHits > before
	})
	return cents
}

func (s *shop) awaitPrice(l *loader, id, cents int) {
	s.Helper()
	s.await(fmt.Sprintf("price %d to be %d", id, cents), func() bool { return s.price(l, id) == cents })
}

func (s *shop) rows() (n int) {
	require.NoError(s, s.db.QueryRowContext(s.Context(), "SELECT COUNT(*) FROM shopcache_outbox").Scan(&n))
	return n
}

func (s *shop) awaitEmpty() {
	s.Helper()
	s.await("an empty outbox", func() bool { return s.rows() == 0 })
}

// tap is a way to a database that counts statements, and can fail them.
type tap struct {
	driver     driver.Driver
	dsn        string
	statements atomic.Int64
	down       atomic.Bool
	// sweepless holds the sweep's query until the Outbox closes. The sweep would deliver
	// a row of Transact once more, if a busy machine left it in the table for half a second.
	sweepless bool
	// commit, if set, replaces each Commit.
	commit func(actual driver.Tx) error
}

func (s *shop) tapped(t *tap) *sql.DB {
	t.driver, t.dsn = s.db.Driver(), s.d.DSN
	db := sql.OpenDB(t)
	s.Cleanup(func() { _ = db.Close() })
	return db
}

func (t *tap) Driver() driver.Driver { return t.driver }

func (t *tap) Connect(context.Context) (driver.Conn, error) {
	conn, err := t.driver.Open(t.dsn)
	return tappedConn{conn, t}, err
}

// tappedConn cannot run a statement directly, so each is prepared.
type tappedConn struct {
	driver.Conn
	tap *tap
}

func (c tappedConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	c.tap.statements.Add(1)
	if c.tap.sweepless && strings.HasPrefix(query, "SELECT id, holder, due") {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if c.tap.down.Load() {
		return nil, errors.New("the database is down")
	}
	return c.Prepare(query)
}

func (c tappedConn) Begin() (driver.Tx, error) {
	tx, err := c.Conn.(driver.ConnBeginTx).BeginTx(context.Background(), driver.TxOptions{})
	if err != nil || c.tap.commit == nil {
		return tx, err
	}
	return tappedTx{tx, c.tap}, nil
}

type tappedTx struct {
	driver.Tx
	tap *tap
}

func (t tappedTx) Commit() error { return t.tap.commit(t.Tx) }
