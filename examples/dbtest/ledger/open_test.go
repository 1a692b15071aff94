package ledger_test

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

func TestManyInstancesOpenAtOnce(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s := newShopOn(t, d, redistest.Start(t, redistest.Mini))
		instances := make([]*ledger.Ledger, 4)
		var all errgroup.Group
		for i := range instances {
			client, pool := s.redis.Client(t), d.Open(t)
			all.Go(func() error {
				l, err := ledger.Open(t.Context(), client, pool, s.cfg)
				if err != nil {
					return err
				}
				t.Cleanup(func() { assert.NoError(t, l.Close()) })
				instances[i] = l
				return l.Store().Create(t.Context(), stock.Item{SKU: "cake", Units: stocked})
			})
		}
		require.NoError(t, all.Wait())
		for i, l := range instances {
			s.sell(l.Store(), fmt.Sprint(i, "-"), 5)
		}
		s.expectSold(instances[0], 20)
	})
}

func TestStoresShareADatabase(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d)
		first := s.stock(s.open())
		s.cfg.Stock.Name, s.cfg.OnEvents = "Shop", nil
		second := s.stock(s.open())
		s.sell(first.Store(), "ann", 3)
		s.sell(second.Store(), "ann", 5)
		assert.Empty(t, s.reconcile(second))
		require.NoError(t, second.Close())

		require.NoError(t, ledger.Remove(t.Context(), s.redis.Client(t), s.db.Pool, s.cfg, stock.RemoveOptions{}))
		level, err := s.open().Level(t.Context(), "cake")
		require.NoError(t, err)
		assert.Zero(t, level, "a removed store does not come back")
		s.expectSold(first, 3)
	})
}

func TestPrintedTablesServeAUserWithoutTheRightToMakeThem(t *testing.T) {
	t.Parallel()
	dbtest.On(t, dbtest.Servers, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d)
		_, err := ledger.Open(t.Context(), s.redis.Client(t), d.User(t, "SELECT, INSERT, UPDATE, DELETE").Open(t), s.cfg)
		require.ErrorIs(t, err, stock.ErrInvalid)

		ddl, err := ledger.DDL(string(d.Kind))
		require.NoError(t, err)
		d.Exec(t, strings.Split(strings.TrimSuffix(ddl, ";\n"), ";")...)
		s.database = d.User(t, "SELECT, INSERT, UPDATE, DELETE")
		l := s.stock(s.open())
		s.sell(l.Store(), "ann", 2)
		s.expectSold(l, 2)
	})
}

func TestBadInputIsRefused(t *testing.T) {
	t.Parallel()
	s := newShopOn(t, dbtest.New(t, sqldb.SQLite), redistest.Start(t, redistest.Mini))
	refused := func(cause string) func(*ledger.Ledger, error) {
		return func(_ *ledger.Ledger, err error) {
			require.ErrorIs(t, err, stock.ErrInvalid)
			require.ErrorContains(t, err, cause)
		}
	}
	ctx, client := t.Context(), s.redis.Client(t)
	refused("Name")(ledger.Open(ctx, client, s.db.Pool, ledger.Config{}))
	refused("ReconcileEvery")(ledger.Open(ctx, client, s.db.Pool, ledger.Config{Stock: s.cfg.Stock, ReconcileEvery: 5}))
	refused("sql.DB")(ledger.Open(ctx, client, nil, s.cfg))
	refused("client")(ledger.Open(ctx, nil, s.db.Pool, s.cfg))

	l := s.open()
	_, err := l.Level(ctx, "")
	require.ErrorIs(t, err, stock.ErrInvalid)
	require.NoError(t, l.Close())
	_, err = l.Level(ctx, "cake")
	require.ErrorIs(t, err, stock.ErrClosed)
	require.ErrorIs(t, l.Store().Delete(ctx, "cake"), stock.ErrClosed)

	s.database.Exec(t, "UPDATE shopcache_versions SET version = 99 WHERE part = 'ledger'")
	refused("later release")(ledger.Open(ctx, client, s.db.Pool, s.cfg))
}

func yielding(records []string, last error) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, record := range records {
			if !yield(record, nil) {
				return
			}
		}
		if last != nil {
			yield("", last)
		}
	}
}

// relayByHand takes so many events as a shop without a Ledger does, and returns their records.
func relayByHand(t *testing.T, store *stock.Store, events int) (records []string) {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	_ = store.Relay(ctx, ledger.Consumer, func(_ context.Context, batch []stock.Event) error {
		for _, e := range batch {
			records = append(records, e.Record)
		}
		if len(records) >= events {
			stop()
		}
		return nil
	})
	require.Len(t, records, events)
	return records
}

func TestAStoreWithAPastNeedsItsImport(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s, ctx := newShop(t, d), t.Context()
		var log transcript
		s.cfg.Stock.Shards, s.cfg.Stock.Journal, s.cfg.Stock.Logger = 1, true, slog.New(slog.NewTextHandler(&log, nil))
		store, err := stock.New(s.redis.Client(t), s.cfg.Stock)
		require.NoError(t, err)
		require.NoError(t, store.Create(ctx, stock.Item{SKU: "cake", Units: stocked}))
		s.sell(store, "ann", 10)
		records := relayByHand(t, store, 11)
		s.sell(store, "bob", 4)
		require.NoError(t, store.Close())

		_, err = ledger.Open(ctx, s.redis.Client(t), s.db.Pool, s.cfg)
		require.ErrorContains(t, err, "call Import first")
		require.ErrorIs(t, ledger.Import(ctx, s.db.Pool, "shop", yielding(records[:5], assert.AnError)), assert.AnError)
		_, err = ledger.Open(ctx, s.redis.Client(t), s.db.Pool, s.cfg)
		require.ErrorContains(t, err, "has not finished")
		backwards := slices.Clone(records)
		slices.Reverse(backwards)
		require.ErrorContains(t, ledger.Import(ctx, s.db.Pool, "shop", yielding(backwards, nil)), "out of order")

		require.NoError(t, ledger.Import(ctx, s.db.Pool, "shop", yielding(records[:8], nil)))
		_, err = ledger.Open(ctx, s.redis.Client(t), s.db.Pool, s.cfg)
		require.ErrorContains(t, err, "call Import again", "the relay went on after that Import")
		require.NoError(t, ledger.Import(ctx, s.db.Pool, "shop", yielding(records, nil)))
		foreign := strings.Replace(records[0], "v1 ", "v1 x", 1)
		require.ErrorIs(t, ledger.Import(ctx, s.db.Pool, "shop", yielding([]string{foreign}, nil)), stock.ErrConflict)

		l := s.open()
		require.NoError(t, ledger.Import(ctx, s.db.Pool, "shop", yielding(records[:1], assert.AnError)), "it reads one record")
		assert.Empty(t, s.reconcile(l))
		level, err := l.Level(ctx, "cake")
		require.NoError(t, err)
		assert.EqualValues(t, 14, level.Sold)
		assert.EqualValues(t, 4, s.count("SELECT COUNT(*) FROM seen"), "OnEvents gets only what the old relay had not")
		assert.NotContains(t, log.String(), "will not get the events")
	})
}

func TestReconciliationsRunByThemselves(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d)
		s.cfg.ReconcileEvery = 200 * time.Millisecond
		first, second := s.stock(s.open()), s.open()
		s.expectSold(first, 0)
		d.Exec(t, "UPDATE shopcache_stock_levels SET available = available + 1")
		s.await("both instances report it", func() bool { return first.Stats().Differences == 1 && second.Stats().Differences == 1 })
		d.Exec(t, "UPDATE shopcache_stock_levels SET available = available - 1")
		s.await("it is gone", func() bool { return first.Stats().Differences == 0 })
	})
}
