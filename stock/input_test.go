package stock_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

func TestBadInputIsRefusedByName(t *testing.T) {
	eachShop(t, stock.Config{Shards: 1}, func(t *testing.T, s *shop) {
		const most = 1_000_000_000_000
		s.create(stock.Item{SKU: "tv", Units: 9})
		before := s.keys()
		refused := func(cause string, err error) {
			t.Helper()
			assert.ErrorIs(t, err, stock.ErrInvalid)
			assert.ErrorContains(t, err, cause)
		}
		deduct := func(order stock.Order) error { return errOf(s.Deduct(s.ctx, order)) }
		for _, bad := range []string{"", strings.Repeat("x", 257)} {
			refused("buyer", deduct(orderOf(bad, "tv", 1)))
			refused("SKU", deduct(orderOf("ann", bad, 1)))
			refused("ID", deduct(withID(bad, orderOf("ann", "tv", 1))))
			refused("buyer", errOf(s.Cancel(s.ctx, bad, "order")))
			refused("ID", errOf(s.Return(s.ctx, stock.Return{ID: bad, Buyer: "ann", OrderID: "order", Lines: linesOf("tv", 1)})))
			refused("ID", s.Adjust(s.ctx, stock.Adjustment{ID: bad, SKU: "tv", Delta: 1}))
			refused("SKU", s.Create(s.ctx, stock.Item{SKU: "good"}, stock.Item{SKU: bad}))
			refused("SKU", errOf(s.Level(s.ctx, bad)))
			refused("SKU", s.Delete(s.ctx, bad))
		}
		for _, bad := range []int64{0, most + 1, math.MinInt64} {
			refused("Units", deduct(orderOf("ann", "tv", bad)))
			refused("Delta", s.Adjust(s.ctx, stock.Adjustment{ID: "a", SKU: "tv", Delta: bad}))
		}
		refused("lines", deduct(stock.Order{ID: "1", Buyer: "ann"}))
		refused("lines", deduct(stock.Order{ID: "1", Buyer: "ann", Lines: slices.Repeat(linesOf("tv", 1), 501)}))
		refused("add up", deduct(stock.Order{ID: "1", Buyer: "ann", Lines: slices.Repeat(linesOf("tv", most), 2)}))
		refused("HoldTTL", errOf(s.Reserve(s.ctx, withHold(-time.Second, orderOf("ann", "tv", 1)))))
		refused("extension", errOf(s.Extend(s.ctx, "ann", "order", 0)))
		refused("Units", s.Create(s.ctx, stock.Item{SKU: "good", Units: -1}))
		refused("PerBuyer", s.SetRules(s.ctx, "tv", stock.Rules{PerBuyer: -1}))
		refused("OrdersPerSecond", s.SetRules(s.ctx, "tv", stock.Rules{OrdersPerSecond: -1}))
		refused("Closes", s.SetRules(s.ctx, "tv", stock.Rules{Opens: time.Now().Add(time.Hour), Closes: time.Now()}))

		refused("Name", errOf(stock.New(s.client, stock.Config{Name: "a{b}"})))
		refused("Shards", errOf(stock.New(s.client, stock.Config{Name: "a", Shards: 257})))
		refused("Retention", errOf(stock.New(s.client, stock.Config{Name: "a", Retention: -1})))
		cfg := s.cfg
		cfg.Shards = 2
		refused("Shards", errOf(s.open(s.client, cfg).Deduct(s.ctx, orderOf("ann", "tv", 1))))
		cfg.Shards, cfg.Journal = 0, true
		refused("Journal", errOf(s.open(s.client, cfg).Deduct(s.ctx, orderOf("ann", "tv", 1))))
		assert.Equal(t, before, s.keys())
		s.assertLevel("tv", 9, 0, 0)
	})
}

func TestShardsDefaultsToWhatIsStoredOrFits(t *testing.T) {
	eachRealShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv"})
		fits := map[redistest.Kind]int64{redistest.Single: 1, redistest.Cluster: 3}[s.srv.Kind()]
		for name, want := range map[string]int64{s.cfg.Name: several, redistest.Name(t): fits} {
			store := s.open(s.client, stock.Config{Name: name, RedisTimeout: patience})
			require.NoError(t, store.Create(s.ctx, stock.Item{SKU: "tv"}))
			assert.Equal(t, want, store.Stats().Shards)
		}
	})
}

func TestNamesAreAnyBytes(t *testing.T) {
	eachShop(t, stock.Config{Shards: several, Journal: true}, func(t *testing.T, s *shop) {
		names := []string{"a b", "a+b", "-", "{x}*:1,%20\n\x00", strings.Repeat("\xff", 256)}
		for _, name := range names {
			s.create(stock.Item{SKU: name, Units: 2, PerBuyer: 2})
			order := withID(name, orderOf(name, name, 2))
			s.hold(order)
			assert.Equal(t, order.Lines, s.ok(s.Confirm(s.ctx, name, name)).Lines)
			assert.Equal(t, name, s.refusal(orderOf(name, name, 1), stock.ErrBuyerLimit).SKU)
			s.ok(s.Return(s.ctx, stock.Return{ID: name, Buyer: name, OrderID: name, Lines: linesOf(name, 1), Restock: true}))
			s.assertLevel(name, 1, 0, 1)
		}
		assert.ElementsMatch(t, names, s.skus())
		require.ErrorIs(t, errOf(s.Cancel(s.ctx, "a:b", "c")), stock.ErrUnknownOrder)
		assert.ErrorIs(t, errOf(s.Lookup(s.ctx, "a", "b:c")), stock.ErrUnknownOrder)
	})
}

func TestUnreadableDataIsLeftAlone(t *testing.T) {
	eachShop(t, stock.Config{Shards: 1}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		s.hold(orderOf("ann", "tv", 1))
		for _, key := range []string{s.prefix() + "meta", s.key(0, "shard"), s.key(0, "s:tv"), s.key(0, "o:ann:order")} {
			good := s.get(key)
			s.do("SET", key, "v9 from a later release")
			store := s.instance()
			assert.ErrorIs(t, errOf(store.Cancel(s.ctx, "ann", "order")), stock.ErrUnreadable, key)
			if key != s.key(0, "o:ann:order") {
				assert.ErrorIs(t, errOf(store.Deduct(s.ctx, orderOf("bob", "tv", 1))), stock.ErrUnreadable, key)
				assert.ErrorIs(t, store.Create(s.ctx, stock.Item{SKU: "tv", Units: 9}), stock.ErrUnreadable, key)
				assert.ErrorIs(t, store.Delete(s.ctx, "tv"), stock.ErrUnreadable, key)
			}
			assert.Equal(t, "v9 from a later release", s.get(key))
			s.do("SET", key, good)
		}
		s.assertLevel("tv", 8, 1, 0)
	})
}
