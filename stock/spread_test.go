package stock_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock"
)

// copies returns the shards that have a share of a SKU.
func (s *shop) copies(sku string) (shards []int) {
	for shard := range s.cfg.Shards {
		if reply := s.do("GET", s.key(shard, "s:"+sku)); !reply.IsNil() {
			shards = append(shards, shard)
		}
	}
	return shards
}

// unitsOn returns the units that one shard has on sale and in holds.
func (s *shop) unitsOn(shard int, sku string) (units int) {
	for _, word := range strings.Fields(s.get(s.key(shard, "s:"+sku)))[:2] {
		n, err := strconv.Atoi(word)
		require.NoError(s.t, err)
		units += n
	}
	return units
}

// counting starts another Store, and counts its commands that name a SKU's share.
func (s *shop) counting(sku string) (*stock.Store, *atomic.Int64) {
	calls := new(atomic.Int64)
	return s.tapped(func(tr trip, send func()) error {
		for i := range tr {
			if tr[i : i+1].mentions("}:s:" + sku) {
				calls.Add(1)
			}
		}
		send()
		return nil
	}), calls
}

// carriesCopy reports whether the trip hands a definition to one shard.
func (s *shop) carriesCopy(tr trip, shard int, sku string) bool {
	return tr.mentions(s.key(shard, "s:"+sku), " open ") && !tr.hasOrders()
}

func TestQuietSKUStaysOnItsOwner(t *testing.T) {
	eachShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		sku := s.nameOn(0)
		store, calls := s.counting(sku)
		require.NoError(t, store.Create(s.ctx, stock.Item{SKU: sku, Units: 60}))
		assert.EqualValues(t, 1, calls.Swap(0), "calls to create it")

		require.NoError(t, s.Adjust(s.ctx, stock.Adjustment{ID: "more", SKU: sku, Delta: 30}))
		require.NoError(t, s.SetRules(s.ctx, sku, stock.Rules{PerBuyer: 5}))
		s.sell(orderOf(s.nameOn(0), sku, 1))
		assert.Equal(t, []int{0}, s.copies(sku))
		level, err := store.Level(s.ctx, sku)
		require.NoError(t, err)
		assert.Equal(t, stock.Level{Available: 89, Sold: 1}, level)
		assert.EqualValues(t, 1, calls.Load(), "calls to count it")

		s.hold(orderOf(s.nameOn(2), sku, 2))
		assert.Equal(t, []int{0, 2}, s.copies(sku))
		s.assertLevel(sku, 87, 2, 1)
		s.refusal(orderOf(s.nameOn(1), sku, 6), stock.ErrBuyerLimit)
	})
}

func TestLevelsSeeAnOrdersLinesTogether(t *testing.T) {
	eachShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		alone, spread, buyer := s.nameOn(0), s.nameOn(1), s.nameOn(0)
		s.create(stock.Item{SKU: alone, Units: 9}, stock.Item{SKU: spread, Units: 9})
		s.hold(stock.Order{ID: "order", Buyer: buyer, Lines: append(linesOf(alone, 1), linesOf(spread, 1)...)})
		second, done := newGate(t), make(chan map[string]stock.Level, 1)
		reader := s.tapped(func(tr trip, send func()) error {
			if tr.mentions(s.key(0, "s:"+spread)) {
				second.pass()
			}
			send()
			return nil
		})
		go func() {
			levels, err := reader.Levels(s.ctx, []string{alone, spread})
			assert.NoError(t, err)
			done <- levels
		}()
		second.await()
		s.ok(s.Cancel(s.ctx, buyer, "order"))
		second.open()
		assert.Equal(t, map[string]stock.Level{alone: {Available: 9}, spread: {Available: 9}}, receive(t, done))
	})
}

func TestUnknownSKULeavesNoKeys(t *testing.T) {
	eachShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv"})
		unknown := s.nameOn(0)
		s.refusal(orderOf(s.nameOn(1), unknown, 1), stock.ErrUnknownSKU)
		assert.NotContains(t, strings.Join(s.keys(), " "), ":"+unknown)
	})
}

func TestChangeOvertakesAFirstCopy(t *testing.T) {
	eachShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		for _, c := range []struct {
			units  int64
			change func(sku string) error
			want   error
		}{
			{60, func(sku string) error { return s.CloseSale(s.ctx, sku) }, stock.ErrNotOnSale},
			{0, func(sku string) error { return s.CloseSale(s.ctx, sku) }, stock.ErrNotOnSale},
			{60, func(sku string) error { return s.SetRules(s.ctx, sku, stock.Rules{PerBuyer: 1}) }, stock.ErrBuyerLimit},
			{60, func(sku string) error { return s.Delete(s.ctx, sku) }, stock.ErrUnknownSKU},
		} {
			sku, onItsWay := s.nameOn(0), newGate(t)
			require.NoError(t, s.Recreate(s.ctx, stock.Item{SKU: sku, Units: c.units}))
			slow := s.tapped(func(tr trip, send func()) error {
				if s.carriesCopy(tr, 1, sku) {
					onItsWay.pass()
				}
				send()
				return nil
			})
			done := startDeduct(s.ctx, slow, orderOf(s.nameOn(1), sku, 2))
			onItsWay.await()
			require.NoError(t, c.change(sku))
			onItsWay.open()
			assert.ErrorIs(t, receive(t, done).err, c.want)
		}
	})
}

func TestChangeBetweenReadingAndListingIsCopied(t *testing.T) {
	eachShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		sku, listing := s.nameOn(0), newGate(t)
		s.create(stock.Item{SKU: sku, Units: 60})
		slow := s.tapped(func(tr trip, send func()) error {
			if tr.mentions(s.key(0, "t:"+sku), "\n1:0\n") {
				listing.pass()
			}
			send()
			return nil
		})
		done := startDeduct(s.ctx, slow, orderOf(s.nameOn(1), sku, 1))
		listing.await()
		require.NoError(t, s.CloseSale(s.ctx, sku))
		listing.open()
		assert.ErrorIs(t, receive(t, done).err, stock.ErrNotOnSale)
	})
}

func TestUnitsForACopyThatNeverArrivedAreSold(t *testing.T) {
	eachShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		sku := s.nameOn(0)
		s.create(stock.Item{SKU: sku, Units: 60})
		crashing := s.tapped(func(tr trip, send func()) error {
			if s.carriesCopy(tr, 1, sku) {
				return errNeverLeft
			}
			send()
			return nil
		})
		require.ErrorIs(t, errOf(crashing.Deduct(s.ctx, orderOf(s.nameOn(1), sku, 1))), stock.ErrUnavailable)
		require.Less(t, s.unitsOn(0, sku), 60)
		s.assertLevel(sku, 60, 0, 0)
		s.sell(orderOf(s.nameOn(2), sku, 60))
	})
}

func TestBusyShardDrawsOnTheOwnerAFewTimes(t *testing.T) {
	eachRealShop(t, stock.Config{Shards: 8}, func(t *testing.T, s *shop) {
		const orders = 40
		sku := s.nameOn(0)
		s.create(stock.Item{SKU: sku, Units: 160})
		s.sell(orderOf(s.nameOn(2), sku, 1))
		assert.Equal(t, 9, s.unitsOn(2, sku), "a first order brings half an even share")
		for range orders {
			s.sell(orderOf(s.nameOn(1), sku, 2))
		}
		assert.LessOrEqual(t, s.Stats().Batches, int64(2+orders+3), "each draw costs its order a second attempt")
		assert.Equal(t, []int{0, 1, 2}, s.copies(sku))
	})
}

func TestHotSKUsUnitsMoveBeforeAnOrderLacksThem(t *testing.T) {
	eachRealShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "tv", Units: 100 * several})
		buyer, round := s.nameOn(1), 0
		waitUntil(t, "the busy shard has more units", func() bool {
			round++
			order := withID(fmt.Sprint(round), orderOf(buyer, "tv", 90))
			crowdFor := func(d time.Duration) { // copies of one order are demand, but take no more units
				for began := time.Now(); time.Since(began) < d; {
					_, _ = s.Reserve(s.ctx, order)
				}
			}
			crowdFor(300 * time.Millisecond)
			s.ok(s.Cancel(s.ctx, buyer, order.ID))
			crowdFor(300 * time.Millisecond)
			return s.unitsOn(1, "tv") > 100
		})
		assert.Zero(t, s.Stats().Fetches)
		s.assertLevel("tv", 100*several, 0, 0)
	})
}
