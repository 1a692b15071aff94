package stock_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock"
)

func TestBuyerLimitIsExactAcrossOrdersAndInstances(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 99, PerBuyer: 5})
		stores := []*stock.Store{s.Store, s.instance()}
		assert.Equal(t, 4, winners(t, crowd(30, func(i int) (stock.Receipt, error) {
			return stores[i%2].Deduct(s.ctx, withID(fmt.Sprint(i), orderOf(fmt.Sprint("buyer", i/15), "tv", 2)))
		}), stock.ErrBuyerLimit))
		assert.Equal(t, stock.RefusalError{Reason: stock.ErrBuyerLimit, SKU: "tv", Requested: 2, Left: 1, Limit: 5},
			s.refusal(orderOf("buyer0", "tv", 2), stock.ErrBuyerLimit))
	})
}

func TestAllowanceComesBackOnlyFromPurchasesThatCounted(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 99})
		assertLeft := func(want int64) {
			t.Helper()
			assert.Equal(t, want, s.refusal(orderOf("ann", "tv", 6), stock.ErrBuyerLimit).Left)
		}
		s.sell(withID("early", orderOf("ann", "tv", 2)))
		require.NoError(t, s.SetRules(s.ctx, "tv", stock.Rules{PerBuyer: 5}))
		assertLeft(5)
		s.hold(withID("paid", orderOf("ann", "tv", 3)))
		s.ok(s.Confirm(s.ctx, "ann", "paid"))
		s.ok(s.Cancel(s.ctx, "ann", "early"))
		assertLeft(2)
		s.hold(withID("dropped", orderOf("ann", "tv", 2)))
		assertLeft(0)
		s.ok(s.Cancel(s.ctx, "ann", "dropped"))
		s.hold(withHold(time.Millisecond, withID("late", orderOf("ann", "tv", 2))))
		waitUntil(t, "the sweep is counted", func() bool { return s.Stats().Expired == 1 })
		assertLeft(2)
		s.ok(s.Return(s.ctx, stock.Return{ID: "r", Buyer: "ann", OrderID: "paid", Lines: linesOf("tv", 1)}))
		assertLeft(3)
	})
}

func TestChangedRulesBindEveryShardAndInstance(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		past, future := time.UnixMilli(time.Now().UnixMilli()).Add(-time.Hour), time.UnixMilli(time.Now().UnixMilli()).Add(time.Hour)
		s.create(stock.Item{SKU: "tv", Units: 99, Opens: future})
		assert.WithinDuration(t, future, s.refusal(orderOf("ann", "tv", 1), stock.ErrNotOnSale).Opens, 0)
		admin := s.instance()
		assertEverywhere := func(want error) {
			t.Helper()
			for shard := range s.cfg.Shards {
				assert.ErrorIs(t, errOf(s.Deduct(s.ctx, orderOf(s.nameOn(shard), "tv", 2))), want)
			}
		}
		for _, step := range []struct {
			rules stock.Rules
			want  error
		}{
			{stock.Rules{PerBuyer: 1}, stock.ErrBuyerLimit},
			{stock.Rules{Closes: past}, stock.ErrNotOnSale},
			{stock.Rules{PerBuyer: 2, Opens: past, Closes: future}, nil},
		} {
			require.NoError(t, admin.SetRules(s.ctx, "tv", step.rules))
			assertEverywhere(step.want)
		}

		s.hold(orderOf("ann", "tv", 1))
		require.NoError(t, admin.CloseSale(s.ctx, "tv"))
		assertEverywhere(stock.ErrNotOnSale)
		s.ok(s.Confirm(s.ctx, "ann", "order"))
		rules, err := s.Rules(s.ctx, "tv")
		require.NoError(t, err)
		assert.EqualValues(t, 2, rules.PerBuyer)
		assert.WithinRange(t, rules.Closes, past, time.Now())
		require.NoError(t, admin.SetRules(s.ctx, "tv", stock.Rules{}))
		assertEverywhere(nil)
		assert.ErrorIs(t, s.CloseSale(s.ctx, "radio"), stock.ErrUnknownSKU)
	})
}

func TestOrdersPerSecondHoldsInAnySecondOnFewerPermitsThanShards(t *testing.T) {
	eachShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		const limit = several - 1
		s.create(stock.Item{SKU: "tv", Units: 9000, OrdersPerSecond: limit})
		stores := []*stock.Store{s.Store, s.instance()}
		var accepted []time.Time // a hold's deadline tells when Redis accepted it
		// A cap that began anew with each second of the clock would soon do so.
		time.Sleep(time.Until(time.Now().Add(400 * time.Millisecond).Truncate(time.Second).Add(600 * time.Millisecond)))
		waitUntil(t, "the cap is reached twice", func() bool {
			for _, o := range crowd(2*several, func(i int) (stock.Receipt, error) {
				order := orderOf(s.nameOn(i), "tv", 1)
				receipt, err := stores[i%2].Reserve(s.ctx, order)
				if err == nil {
					assert.NoError(t, errOf(s.Reserve(s.ctx, order)), "a replay needs no permit")
				}
				return receipt, err
			}) {
				if o.err != nil {
					refusal := refusalIn(t, o.err, stock.ErrRateLimit)
					require.EqualValues(t, limit, refusal.Limit)
					require.True(t, refusal.RetryAfter > 0 && refusal.RetryAfter < 3*time.Second, refusal.RetryAfter)
				} else {
					accepted = append(accepted, o.ExpiresAt)
				}
			}
			time.Sleep(100 * time.Millisecond)
			return len(accepted) >= 2*limit
		})
		slices.SortFunc(accepted, time.Time.Compare)
		for i := limit; i < len(accepted); i++ {
			assert.GreaterOrEqual(t, accepted[i].Sub(accepted[i-limit]), time.Second)
		}
		s.assertLevel("tv", 9000-int64(len(accepted)), int64(len(accepted)), 0)
	})
}

func TestPermitThatLapsesOnItsWayIsGrantedAgain(t *testing.T) {
	eachRealShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9, OrdersPerSecond: 1})
		var grants atomic.Int64
		store := s.tapped(func(tr trip, send func()) error {
			send()
			if tr.mentions("}:p:tv") && grants.Add(1) == 1 {
				time.Sleep(100 * time.Millisecond) // longer than the first permit lives
			}
			return nil
		})
		s.ok(store.Deduct(s.ctx, orderOf("ann", "tv", 1)))
		assert.Greater(t, grants.Load(), int64(1))
	})
}

func TestPermitsAreTakenInBlocks(t *testing.T) {
	eachRealShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9000, OrdersPerSecond: 100_000})
		var requests atomic.Int64
		store := s.tapped(func(tr trip, send func()) error {
			if tr.mentions("}:p:tv") {
				requests.Add(1)
			}
			send()
			return nil
		})
		began := time.Now()
		for range 50 {
			s.ok(store.Deduct(s.ctx, orderOf(s.nameOn(0), "tv", 1)))
		}
		assert.Positive(t, requests.Load())
		assert.LessOrEqual(t, requests.Load(), int64(time.Since(began)/(50*time.Millisecond))+1, "one block lasts 50 ms")
	})
}

func TestLateCopyOfOlderRulesChangesNothing(t *testing.T) {
	eachShop(t, stock.Config{Shards: 2}, func(t *testing.T, s *shop) {
		sku := s.nameOn(0)
		s.create(stock.Item{SKU: sku, Units: 8})
		copyKey, gate := s.key(1, "s:"+sku), newGate(t)
		slow := s.tapped(func(tr trip, send func()) error {
			if tr.mentions(copyKey) {
				gate.pass()
			}
			send()
			return nil
		})
		done := make(chan error, 1)
		go func() { done <- slow.SetRules(s.ctx, sku, stock.Rules{PerBuyer: 2}) }()
		gate.await()
		require.NoError(t, s.SetRules(s.ctx, sku, stock.Rules{PerBuyer: 1}))
		gate.open()
		require.NoError(t, receive(t, done))
		s.refusal(orderOf(s.nameOn(1), sku, 2), stock.ErrBuyerLimit)
	})
}
