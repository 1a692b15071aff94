package ledger_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/stock"
)

// brief is a Retention that has events folded almost at once.
const brief = 100 * time.Millisecond

func TestARestoreStartsFromTheSummaries(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s, ctx := newShop(t, d), t.Context()
		s.cfg.Stock.Retention = brief
		l := s.open()
		store := l.Store()
		done := func(_ stock.Receipt, err error) {
			t.Helper()
			require.NoError(t, err)
		}
		tart := func(id, buyer string) stock.Order {
			return stock.Order{ID: id, Buyer: buyer, Lines: []stock.Line{{SKU: "tart", Units: 1}}}
		}
		fold := func() {
			t.Helper()
			assert.Empty(t, s.reconcile(l))
			s.awaitCompaction()
		}

		require.NoError(t, store.Create(ctx, stock.Item{SKU: "cake", Units: 100, PerBuyer: 2}, stock.Item{SKU: "tart", Units: 5, PerBuyer: 1}))
		done(store.Deduct(ctx, tart("1", "ann")))
		done(store.Deduct(ctx, cakes("full", 2)))
		for _, buyer := range []string{"holds", "cancels", "confirms"} {
			done(store.Reserve(ctx, cakes(buyer, 2)))
		}
		fold()
		done(store.Cancel(ctx, "cancels", "1"))
		done(store.Confirm(ctx, "confirms", "1"))
		require.NoError(t, store.Delete(ctx, "tart"))
		require.NoError(t, store.Recreate(ctx, stock.Item{SKU: "tart", Units: 9, PerBuyer: 1}))
		require.NoError(t, store.SetRules(ctx, "cake", stock.Rules{PerBuyer: 3}))
		fold()
		require.NoError(t, l.Close())

		// This sale is folded while Redis still has it, and is then taken back.
		s.cfg.Stock.Retention = time.Hour
		l = s.open()
		done(l.Store().Deduct(ctx, cakes("returns", 3)))
		require.NoError(t, l.Close())
		s.cfg.Stock.Retention = brief
		l = s.open()
		fold()
		require.NoError(t, l.Close())
		s.cfg.Stock.Retention = time.Hour
		l = s.open()
		done(l.Store().Return(ctx, stock.Return{ID: "r", Buyer: "returns", OrderID: "1", Lines: cakes("", 1).Lines, Restock: true}))
		require.NoError(t, l.Close())

		s.wipe()
		l = s.open()
		store = l.Store()
		require.NoError(t, store.Create(ctx, stock.Item{SKU: "cake", Units: 100, PerBuyer: 2}))
		levels, err := store.Levels(ctx, []string{"cake", "tart"})
		require.NoError(t, err)
		assert.Equal(t, map[string]stock.Level{"cake": {Available: 92, Held: 2, Sold: 6}, "tart": {Available: 9}}, levels)

		orders := slices.DeleteFunc(s.redis.Keys(t, "stock:shop:"), func(key string) bool { return !strings.Contains(key, ":o:") })
		assert.Len(t, orders, 2, "only the orders that Redis still had")

		for buyer, left := range map[string]int64{"full": 1, "holds": 1, "cancels": 3, "confirms": 1, "returns": 1} {
			order := cakes(buyer, left+1)
			order.ID = "2"
			_, err := store.Deduct(ctx, order)
			require.ErrorIs(t, err, stock.ErrBuyerLimit, buyer)
			order.Lines[0].Units = left
			done(store.Deduct(ctx, order))
		}
		done(store.Deduct(ctx, tart("2", "ann"))) // her count went with the first tart
		done(store.Confirm(ctx, "holds", "1"))
		assert.Empty(t, s.reconcile(l))
	})
}

func TestEventsStayUntilEveryConsumerHasThem(t *testing.T) {
	t.Parallel()
	s := newShop(t, dbtest.New(t, sqldb.SQLite))
	s.cfg.Stock.Retention, s.cfg.Stock.Shards = brief, 1
	l := s.stock(s.open())
	s.expectSold(l, 0)
	require.NoError(t, l.Store().AddConsumer(t.Context(), "mail"))
	s.sell(l.Store(), "ann", 5)
	s.expectSold(l, 5)
	time.Sleep(5 * brief) // nothing must happen meanwhile
	assert.EqualValues(t, 5, s.count("SELECT COUNT(*) FROM shopcache_stock_events"))

	go func() {
		_ = l.Store().Relay(t.Context(), "mail", func(context.Context, []stock.Event) error { return nil })
	}()
	s.awaitCompaction()
}

func TestADeadLetterOutlivesCompactionAndAWipe(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d)
		s.cfg.Stock.Retention = brief
		l := s.stock(s.open())
		_, err := l.Store().Deduct(t.Context(), cakes("unlucky", 13))
		require.NoError(t, err)
		s.sell(l.Store(), "ann", 10)
		require.Len(t, s.reconcile(l), 1)
		s.awaitCompaction()
		require.NoError(t, l.Close())

		s.wipe()
		l = s.stock(s.open())
		differences := s.reconcile(l)
		require.Len(t, differences, 1)
		assert.EqualValues(t, 23, differences[0].Redis.Sold, "its units are not on sale again")
		assert.Len(t, differences[0].DeadLetters, 1)
		require.NoError(t, l.Close())

		s.cfg.OnEvents = nil
		l = s.open()
		replayed, err := l.ReplayDeadLetters(t.Context())
		require.NoError(t, err)
		assert.Equal(t, 1, replayed)
		assert.Empty(t, s.reconcile(l))
	})
}

// Redis forgets that the events were delivered, after the ledger has folded them.
func TestAFoldedEventIsNotBookedAgain(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d)
		s.cfg.Stock.Retention, s.cfg.Stock.Shards, s.cfg.Stock.Journal = brief, 1, true
		seller, err := stock.New(s.redis.Client(t), s.cfg.Stock)
		require.NoError(t, err)
		require.NoError(t, seller.Create(t.Context(), stock.Item{SKU: "cake", Units: stocked}))
		s.sell(seller, "ann", 5)
		require.NoError(t, seller.Close())
		s.redis.OnEach(t, "SAVE")

		l := s.open()
		s.expectSold(l, 5)
		s.awaitCompaction()
		require.NoError(t, l.Close())
		s.redis.Restart(0)

		l = s.open()
		s.expectSold(l, 5)
		assert.EqualValues(t, 6, l.Stats().Repeated)
	})
}
