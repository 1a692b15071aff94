package confirm_test

import (
	"cmp"
	"context"
	"database/sql"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

const (
	// patience bounds every wait. Only a failing test gets near it.
	patience = 30 * time.Second
	// brief is a hold that lasts long enough to be pinned.
	brief   = 1500 * time.Millisecond
	stocked = 100
)

func TestMain(m *testing.M) {
	defer dbtest.Stop()
	m.Run()
}

// shop is a Redis, a database and a SKU of one test's own. Each order is one cake, and has the ID "1".
type shop struct {
	*stock.Store // a plain one, with no Ledger
	t            *testing.T
	ctx          context.Context
	d            dbtest.Database
	db           *sql.DB // for the shop's own transactions
	srv          *redistest.Server
	client       rueidis.Client
	cfg          stock.Config
	books        *ledger.Ledger
	warnings     *lineCount
}

// lineCount counts the lines of a log.
type lineCount struct{ atomic.Int64 }

func (c *lineCount) Write(line []byte) (int, error) {
	c.Add(1)
	return len(line), nil
}

func newShop(t *testing.T, d dbtest.Database, cfg stock.Config) *shop {
	t.Helper()
	return newShopOn(t, d, redistest.Start(t, redistest.Single), cfg)
}

func newShopOn(t *testing.T, d dbtest.Database, srv *redistest.Server, cfg stock.Config) *shop {
	t.Helper()
	warnings := new(lineCount)
	cfg.Name, cfg.Shards = "shop", 2
	cfg.Logger = slog.New(slog.NewTextHandler(warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	cfg.RedisTimeout = cmp.Or(cfg.RedisTimeout, patience)
	s := &shop{t: t, ctx: t.Context(), d: d, db: d.Open(t), srv: srv, cfg: cfg, warnings: warnings}
	s.client = s.srv.Client(t)
	s.books = s.open(s.client, d.Open(t))
	s.Store = s.plain(cfg)
	require.NoError(t, s.books.Store().Create(s.ctx, stock.Item{SKU: "cake", Units: stocked}))
	return s
}

func eachShop(t *testing.T, test func(*testing.T, *shop)) {
	t.Helper()
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) { test(t, newShop(t, d, stock.Config{})) })
}

// open starts a Ledger with a pool of one connection.
func (s *shop) open(client rueidis.Client, db *sql.DB) *ledger.Ledger {
	s.t.Helper()
	db.SetMaxOpenConns(1)
	books, err := ledger.Open(s.ctx, client, db, ledger.Config{Stock: s.cfg})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = books.Close() })
	return books
}

func (s *shop) plain(cfg stock.Config) *stock.Store {
	s.t.Helper()
	store, err := stock.New(s.client, cfg)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = store.Close() })
	return store
}

// reserve returns the hold's deadline.
func (s *shop) reserve(buyer string, ttl time.Duration) time.Time {
	s.t.Helper()
	order := stock.Order{ID: "1", Buyer: buyer, Lines: []stock.Line{{SKU: "cake", Units: 1}}, HoldTTL: ttl, Payload: "for " + buyer}
	receipt, err := s.Reserve(s.ctx, order)
	require.NoError(s.t, err)
	return receipt.ExpiresAt
}

func (s *shop) begin() *sql.Tx {
	s.t.Helper()
	tx, err := s.db.BeginTx(s.ctx, nil)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

// confirming returns an open transaction in which ConfirmTx has succeeded.
func (s *shop) confirming(buyers ...string) *sql.Tx {
	s.t.Helper()
	tx := s.begin()
	for _, buyer := range buyers {
		require.NoError(s.t, s.books.ConfirmTx(s.ctx, tx, buyer, "1"))
	}
	return tx
}

// state returns "" for an order that cannot be looked up.
func (s *shop) state(buyer string) stock.State {
	receipt, _ := s.Lookup(s.ctx, buyer, "1")
	return receipt.State
}

func (s *shop) until(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

func (s *shop) endsAs(buyer string, want stock.State) {
	s.t.Helper()
	s.until(buyer+"'s hold has ended", func() bool { return s.state(buyer) != stock.Held && s.state(buyer) != "" })
	assert.Equal(s.t, want, s.state(buyer), buyer)
}

func (s *shop) verdicts() (count int) {
	s.t.Helper()
	require.NoError(s.t, s.db.QueryRowContext(s.ctx, "SELECT COUNT(*) FROM shopcache_verdicts").Scan(&count))
	return count
}

// settles waits until no verdict is left, and Redis and the books have so many cakes sold and none held.
func (s *shop) settles(sold int64) {
	s.t.Helper()
	want := stock.Level{Available: stocked - sold, Sold: sold}
	s.until("the books agree", func() bool {
		level, _ := s.books.Level(s.ctx, "cake")
		return level == want && s.verdicts() == 0
	})
	level, err := s.Level(s.ctx, "cake")
	require.NoError(s.t, err)
	assert.Equal(s.t, want, level)
}

// hooked is a transaction that calls before ahead of each statement, and fails with its error.
type hooked struct {
	shopcache.Tx
	before func() error
}

func (h hooked) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if err := h.before(); err != nil {
		return nil, err
	}
	return h.Tx.ExecContext(ctx, query, args...)
}

func errOf[T any](_ T, err error) error { return err }
