package ledger_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

const (
	patience = 30 * time.Second
	poll     = 20 * time.Millisecond
	stocked  = 100_000
)

func TestMain(m *testing.M) {
	if orders := os.Getenv(childVariable); orders != "" {
		fmt.Println("Open returned", openAndDie(orders))
		return
	}
	defer dbtest.Stop()
	m.Run()
}

// seen is the shop's own table. It has no key on the event, so booking one twice shows.
var seen = sqldb.Table{
	Name:    "seen",
	Columns: []sqldb.Column{sqldb.Name("n", 32), sqldb.Name("event", 64), sqldb.Name("kind", 32), sqldb.Name("buyer", 256), sqldb.Int("units")},
	Key:     []string{"n"},
	Checks:  []sqldb.Check{{Name: "lucky", Condition: "units <> 13"}},
}

// A shop is a database and a Redis of a test's own, and the Config of its next instance.
type shop struct {
	t        *testing.T
	database dbtest.Database
	db       sqldb.DB // the test's own view
	redis    *redistest.Server
	cfg      ledger.Config
}

func newShop(t *testing.T, d dbtest.Database) *shop {
	t.Helper()
	return newShopOn(t, d, redistest.Start(t, redistest.Single))
}

func newShopOn(t *testing.T, d dbtest.Database, redis *redistest.Server) *shop {
	t.Helper()
	db, err := sqldb.Open(t.Context(), d.Open(t), sqldb.Schema{Name: "shop", Tables: []sqldb.Table{seen}})
	require.NoError(t, err)
	s := &shop{t: t, database: d, db: db, redis: redis}
	s.cfg.Stock = stock.Config{Name: "shop", Shards: 3, RedisTimeout: 10 * time.Second, Logger: slog.New(slog.DiscardHandler)}
	if testing.Verbose() {
		s.cfg.Stock.Logger = slog.New(slog.NewTextHandler(os.Stderr, nil)).With("test", t.Name())
	}
	s.cfg.OnEvents = s.note
	return s
}

// note is the usual OnEvents.
func (s *shop) note(ctx context.Context, tx *sql.Tx, events []stock.Event) error {
	var rows [][]any
	for _, e := range events {
		var units int64
		for _, line := range e.Lines {
			units += line.Units
		}
		rows = append(rows, []any{rand.Text(), e.ID, string(e.Kind), e.Buyer, units})
	}
	return s.db.Insert(ctx, tx, seen, rows, "")
}

// open starts an instance, with a pool of one connection.
func (s *shop) open() *ledger.Ledger {
	s.t.Helper()
	pool := s.database.Open(s.t)
	pool.SetMaxOpenConns(1)
	return s.openOn(s.redis.Client(s.t), pool)
}

func (s *shop) openOn(client rueidis.Client, pool *sql.DB) *ledger.Ledger {
	s.t.Helper()
	l, err := ledger.Open(s.t.Context(), client, pool, s.cfg)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { assert.NoError(s.t, l.Close()) })
	return l
}

// stock is what each instance does at start-up.
func (s *shop) stock(l *ledger.Ledger) *ledger.Ledger {
	s.t.Helper()
	require.NoError(s.t, l.Store().Create(s.t.Context(), stock.Item{SKU: "cake", Units: stocked}))
	return l
}

func cakes(buyer string, units int64) stock.Order {
	return stock.Order{ID: "1", Buyer: buyer, Lines: []stock.Line{{SKU: "cake", Units: units}}}
}

// sell sells a cake to each of so many buyers, whose names start with the prefix.
func (s *shop) sell(store *stock.Store, prefix string, buyers int) {
	s.t.Helper()
	for i := range buyers {
		_, err := store.Deduct(s.t.Context(), cakes(fmt.Sprint(prefix, i), 1))
		require.NoError(s.t, err)
	}
}

func (s *shop) count(query string, args ...any) (n int64) {
	s.t.Helper()
	_, err := s.db.Row(s.t.Context(), s.db.Pool, query, args, &n)
	require.NoError(s.t, err)
	return n
}

func (s *shop) await(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(poll) {
		require.True(s.t, time.Now().Before(deadline), "waiting until %s", what)
	}
}

// reconcile waits until the store is whole and its events are booked.
func (s *shop) reconcile(l *ledger.Ledger) (differences []stock.Difference) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	for {
		differences, err := l.Reconcile(ctx)
		if err == nil {
			return differences
		}
		require.NoError(s.t, ctx.Err(), "the last error was %v", err)
		time.Sleep(poll)
	}
}

// expectSold checks that Redis, the books and the shop's own rows agree, and that no event came twice.
func (s *shop) expectSold(l *ledger.Ledger, sold int64) {
	s.t.Helper()
	assert.Empty(s.t, s.reconcile(l))
	want := stock.Level{Available: stocked - sold, Sold: sold}
	for name, read := range map[string]func(context.Context, string) (stock.Level, error){"Redis": l.Store().Level, "the books": l.Level} {
		level, err := read(s.t.Context(), "cake")
		require.NoError(s.t, err)
		assert.Equal(s.t, want, level, name)
	}
	assert.Equal(s.t, sold, s.count("SELECT COALESCE(SUM(units), 0) FROM seen WHERE kind = 'sold'"), "the shop's rows")
	assert.Zero(s.t, s.count("SELECT COUNT(*) - COUNT(DISTINCT event) FROM seen"), "events that OnEvents got twice")
}

func (s *shop) wipe() { s.redis.OnEach(s.t, "FLUSHALL") }

func (s *shop) awaitCompaction() {
	s.t.Helper()
	s.await("all events are folded", func() bool { return s.count("SELECT COUNT(*) FROM shopcache_stock_events") == 0 })
}
