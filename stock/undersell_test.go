package stock_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock"
)

func TestOneOrderBuysScatteredUnits(t *testing.T) {
	eachShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "tv", Units: 2 * several})
		for shard := range several {
			s.sell(orderOf(s.nameOn(shard), "tv", 1))
		}
		require.Zero(t, s.Stats().Fetches, "each shard has one left")
		s.sell(orderOf("ann", "tv", several))
		s.assertLevel("tv", 0, 0, 2*several)
	})
}

func TestRivalsForAllUnitsProduceOneWinner(t *testing.T) {
	eachShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		stores := []*stock.Store{s.Store, s.instance(), s.instance(), s.instance()}
		for round := range s.scaled(4, 1) {
			a, b := fmt.Sprint("a", round), fmt.Sprint("b", round)
			s.create(stock.Item{SKU: a, Units: 30}, stock.Item{SKU: b, Units: 30})
			outcomes := crowd(len(stores), func(i int) (stock.Receipt, error) {
				return stores[i].Deduct(s.ctx, stock.Order{ID: a, Buyer: s.nameOn(i), Lines: append(linesOf(a, 30), linesOf(b, 30)...)})
			})
			assert.Equal(t, 1, winners(t, outcomes, stock.ErrInsufficient))
			s.assertLevel(a, 0, 0, 30)
		}
	})
}

func TestCallerThatFetchedInVainClaimsItsUnitsForAWhile(t *testing.T) {
	eachRealShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "tv", Units: several})
		var attempts atomic.Int64
		turn, stuck, proceed := newGate(t), newGate(t), make(chan struct{}, 1)
		older := s.tapped(func(tr trip, send func()) error {
			attempt := int64(0)
			if tr.hasOrders() {
				attempt = attempts.Add(1)
			}
			if attempt == 2 || attempt == 3 {
				turn.arrived <- struct{}{}
				select {
				case <-proceed:
				case <-s.ctx.Done():
				}
			}
			send()
			if attempt == 3 {
				stuck.pass()
			}
			return nil
		})
		done := startDeduct(s.ctx, older, orderOf(s.nameOn(0), "tv", several))
		var beforeClaim time.Time
		for range 2 { // a unit leaves the fetched ones for another shard
			turn.await()
			thief := s.nameOn(1)
			s.hold(orderOf(thief, "tv", 1))
			s.ok(s.Cancel(s.ctx, thief, "order"))
			beforeClaim = time.Now()
			proceed <- struct{}{}
		}
		stuck.await()

		s.sell(orderOf(s.nameOn(2), "tv", several))
		assert.GreaterOrEqual(t, time.Since(beforeClaim), 249*time.Millisecond, "a younger caller waits for the claim to lapse")
		stuck.open()
		assert.ErrorIs(t, receive(t, done).err, stock.ErrInsufficient)
	})
}

func TestCrashBetweenTheStepsOfATransferLosesNothing(t *testing.T) {
	eachShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		for next := range 2 { // the next buyer is on the receiving shard, then on a donor
			sku := fmt.Sprint("tv", next)
			s.scatter(stock.Item{SKU: sku, Units: 9})
			var attempts atomic.Int64
			crashing := s.tapped(func(tr trip, send func()) error {
				if tr.hasOrders() && attempts.Add(1) > 1 {
					return errNeverLeft
				}
				send()
				return nil
			})
			require.ErrorIs(t, errOf(crashing.Deduct(s.ctx, orderOf(s.nameOn(0), sku, 9))), stock.ErrUnavailable)
			require.NoError(t, crashing.Close())

			s.assertLevel(sku, 9, 0, 0)
			s.sell(orderOf(s.nameOn(next), sku, 9))
			s.refusal(orderOf(s.nameOn(0), sku, 1), stock.ErrInsufficient)
			s.assertLevel(sku, 0, 0, 9)
		}
	})
}

func TestTransferFinishedTwiceCountsOnce(t *testing.T) {
	eachShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "tv", Units: 9})
		var attempts atomic.Int64
		secondStep := newGate(t)
		slow := s.tapped(func(tr trip, send func()) error {
			if tr.hasOrders() && attempts.Add(1) == 2 {
				secondStep.pass()
			}
			send()
			return nil
		})
		done := startDeduct(s.ctx, slow, orderOf(s.nameOn(0), "tv", 6))
		secondStep.await()
		s.sell(orderOf(s.nameOn(0), "tv", 9))
		secondStep.open()
		assert.ErrorIs(t, receive(t, done).err, stock.ErrInsufficient)
		s.assertLevel("tv", 0, 0, 9)
	})
}

// A unit is available at every moment, yet each shard has none when it is read.
func TestUnitThatOneScanMissesIsSold(t *testing.T) {
	eachShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "tv", Units: several})
		holder := s.nameOn(1)
		s.sell(orderOf(s.nameOn(0), "tv", 1))
		s.hold(orderOf(holder, "tv", 1))

		early, late := make(chan struct{}), newGate(t)
		readEarly, first, last := sync.OnceFunc(func() { close(early) }), s.key(1, "s:tv"), s.key(2, "s:tv")
		scanner := s.tapped(func(tr trip, send func()) error {
			if tr.mentions(last) {
				late.pass()
			}
			send()
			if tr.mentions(first) {
				readEarly()
			}
			return nil
		})
		done := startDeduct(s.ctx, scanner, orderOf(s.nameOn(0), "tv", 1))
		receive(t, early)
		s.ok(s.Cancel(s.ctx, holder, "order"))
		s.sell(orderOf(s.nameOn(2), "tv", 1))
		late.open()
		require.NoError(t, receive(t, done).err)
		s.assertLevel("tv", 0, 0, several)
	})
}

func TestUnreachableShardProvesNoShortage(t *testing.T) {
	eachShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "tv", Units: several})
		away := s.key(2, "")
		cutOff := s.tapped(func(tr trip, send func()) error {
			if tr.mentions(away) {
				return errNeverLeft
			}
			send()
			return nil
		})
		s.ok(cutOff.Deduct(s.ctx, orderOf(s.nameOn(0), "tv", 2)))
		assert.ErrorIs(t, errOf(cutOff.Deduct(s.ctx, orderOf(s.nameOn(0), "tv", 1))), stock.ErrUnavailable)
		assert.False(t, cutOff.SoldOut("tv"))
	})
}

func TestUnitsThatComeBackAreSold(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 1})
		owner, other := s.nameOn(0), s.instance()
		s.sell(orderOf(owner, "tv", 1))
		for i, giveBack := range []func() error{
			func() error { return errOf(s.Cancel(s.ctx, owner, "order")) },
			func() error {
				return errOf(s.Return(s.ctx, stock.Return{ID: "r", Buyer: owner, OrderID: "order", Lines: linesOf("tv", 1), Restock: true}))
			},
			func() error { return s.Adjust(s.ctx, stock.Adjustment{ID: "a", SKU: "tv", Delta: 1}) },
			func() error { // another instance's units may take 100 ms to be seen
				defer time.Sleep(100 * time.Millisecond)
				return errOf(other.Cancel(s.ctx, owner, "order"))
			},
		} {
			next := orderOf(s.nameOn(i+1), "tv", 1)
			s.refusal(next, stock.ErrInsufficient)
			require.NoError(t, giveBack())
			assert.False(t, i < 3 && s.SoldOut("tv"), "a Store sees its own change at once")
			s.sell(next)
			owner = next.Buyer
		}
	})
}

func TestSoldOutFollowsTheUnits(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 1})
		s.refusal(orderOf("ann", "tv", 2), stock.ErrInsufficient)
		assert.False(t, s.SoldOut("tv"), "one unit is left")
		s.sell(orderOf("ann", "tv", 1))
		waitUntil(t, "the SKU is sold out", func() bool {
			s.refusal(orderOf("bob", "tv", 1), stock.ErrInsufficient)
			return s.SoldOut("tv")
		})
		assert.True(t, s.sell(orderOf("ann", "tv", 1)).Replayed, "a retry still gets its answer")

		s.ok(s.instance().Cancel(s.ctx, "ann", "order"))
		time.Sleep(time.Second)
		assert.False(t, s.SoldOut("tv"))
	})
}

func TestDonorGivesOnlyWhatItStillHas(t *testing.T) {
	eachShop(t, stock.Config{Shards: 2}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "tv", Units: 2})
		var asked atomic.Int64
		donor, debit := s.key(1, "t:tv"), newGate(t)
		slow := s.tapped(func(tr trip, send func()) error {
			if tr.mentions(donor) && asked.Add(1) == 2 { // the first only reads
				debit.pass()
			}
			send()
			return nil
		})
		done := startDeduct(s.ctx, slow, orderOf(s.nameOn(0), "tv", 2))
		debit.await()
		s.sell(orderOf(s.nameOn(1), "tv", 1))
		debit.open()
		assert.ErrorIs(t, receive(t, done).err, stock.ErrInsufficient)
		s.assertLevel("tv", 1, 0, 1)
	})
}
