package stock_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock"
)

func TestHoldIsConfirmedOrCancelledOnce(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		before := time.Now().Truncate(time.Millisecond)
		held := s.hold(orderOf("ann", "tv", 2))
		assert.WithinRange(t, held.ExpiresAt.Add(-15*time.Minute), before, time.Now())
		assert.WithinRange(t, s.hold(withHold(time.Hour, orderOf("bob", "tv", 1))).ExpiresAt.Add(-time.Hour), before, time.Now())
		s.assertLevel("tv", 6, 3, 0)

		for _, again := range []bool{false, true} {
			assert.Equal(t, stock.Receipt{State: stock.Sold, Lines: linesOf("tv", 2), Replayed: again}, s.ok(s.Confirm(s.ctx, "ann", "order")))
			assert.Equal(t, stock.Receipt{State: stock.Cancelled, Lines: linesOf("tv", 1), Replayed: again}, s.ok(s.Cancel(s.ctx, "bob", "order")))
		}
		assert.ErrorIs(t, errOf(s.Cancel(s.ctx, "ann", "order")), stock.ErrConfirmed)
		assert.ErrorIs(t, errOf(s.Extend(s.ctx, "ann", "order", time.Hour)), stock.ErrConfirmed)
		assert.ErrorIs(t, errOf(s.Confirm(s.ctx, "bob", "order")), stock.ErrCancelled)
		assert.ErrorIs(t, errOf(s.Confirm(s.ctx, "cy", "order")), stock.ErrUnknownOrder)
		s.assertLevel("tv", 7, 0, 2)
		assert.Equal(t, []int64{2, 1, 1}, []int64{s.Stats().Accepted, s.Stats().Confirmed, s.Stats().Cancelled})
	})
}

func TestLatePaymentIsRefusedWithoutASweep(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		require.NoError(t, s.Close())
		s.Store = s.tapped(func(tr trip, send func()) error {
			if tr.mentions("}:holds") && !tr.hasOrders() {
				return errNeverLeft
			}
			send()
			return nil
		})
		level := func() (level stock.Level) { // a read can share its trip with a sweep
			waitUntil(t, "a read gets through", func() bool {
				var err error
				level, err = s.Level(s.ctx, "tv")
				return err == nil
			})
			return level
		}
		order := withHold(time.Millisecond, orderOf("ann", "tv", 2))
		deadline := s.hold(order).ExpiresAt
		sleepPast(deadline)
		assert.Equal(t, stock.Level{Available: 7, Held: 2}, level())
		receipt, err := s.Confirm(s.ctx, "ann", "order")
		assert.ErrorIs(t, err, stock.ErrExpired)
		assert.Equal(t, stock.Receipt{State: stock.Expired, Lines: order.Lines, ExpiresAt: deadline}, receipt)
		assert.ErrorIs(t, errOf(s.Cancel(s.ctx, "ann", "order")), stock.ErrExpired)
		assert.ErrorIs(t, errOf(s.Extend(s.ctx, "ann", "order", time.Hour)), stock.ErrExpired)
		assert.ErrorIs(t, errOf(s.Reserve(s.ctx, order)), stock.ErrExpired)
		assert.Equal(t, stock.Level{Available: 9}, level())
	})
}

func TestHoldsOfAStoppedInstanceReturnOnce(t *testing.T) {
	eachShop(t, stock.Config{HoldTTL: 200 * time.Millisecond}, func(t *testing.T, s *shop) {
		holds := s.scaled(600, 12)
		s.create(stock.Item{SKU: "tv", Units: 3000})
		winners(t, crowd(holds, func(i int) (stock.Receipt, error) { return s.Reserve(s.ctx, orderOf(fmt.Sprint(i), "tv", 1)) }))
		require.NoError(t, s.Close())
		s.Store = s.instance()
		s.instance() // a second sweeper, which gets no call at all
		waitUntil(t, "the holds are swept", func() bool { return s.level("tv").Held <= 0 })
		s.assertLevel("tv", 3000, 0, 0)
	})
}

func TestConfirmCancelAndExpiryAgreeOnOneEnd(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 300})
		other := s.instance()
		var sold atomic.Int64
		winners(t, crowd(s.scaled(60, 9), func(i int) (stock.Receipt, error) {
			buyer := fmt.Sprint(i)
			receipt, err := s.Reserve(s.ctx, withHold(time.Millisecond<<(i%16), orderOf(buyer, "tv", 1)))
			ends := crowd(2, func(i int) (stock.Receipt, error) {
				if i == 0 {
					return s.Confirm(s.ctx, buyer, "order")
				}
				return other.Cancel(s.ctx, buyer, "order")
			})
			assert.Equal(t, ends[0].State, ends[1].State)
			assert.False(t, ends[0].err == nil && ends[1].err == nil, "both ended the hold")
			if ends[0].err == nil {
				sold.Add(1)
			}
			return receipt, err
		}))
		s.assertLevel("tv", 300-sold.Load(), 0, sold.Load())
	})
}

func TestExtendMovesTheDeadlineOnlyForward(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 300})
		var first, extended stock.Receipt
		var buyer string
		ttl := 100 * time.Millisecond
		waitUntil(t, "a hold is extended in time", func() bool {
			buyer, ttl = s.nameOn(0), 2*ttl
			first = s.hold(withHold(ttl, orderOf(buyer, "tv", 1)))
			extended, _ = s.Extend(s.ctx, buyer, "order", time.Hour)
			return extended.State == stock.Held
		})
		assert.WithinDuration(t, time.Now().Add(time.Hour), extended.ExpiresAt, patience)
		assert.Equal(t, extended, s.ok(s.Extend(s.ctx, buyer, "order", time.Millisecond)))
		sleepPast(first.ExpiresAt)
		s.ok(s.Confirm(s.ctx, buyer, "order"))
	})
}

func TestReturnsNeverExceedThePurchase(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9}, stock.Item{SKU: "cable", Units: 9})
		giveBack := func(id string, restock bool, lines ...stock.Line) (stock.Receipt, error) {
			return s.Return(s.ctx, stock.Return{ID: id, Buyer: "ann", OrderID: "order", Lines: lines, Restock: restock})
		}
		one := stock.Line{SKU: "tv", Units: 1}
		assert.ErrorIs(t, errOf(giveBack("1", true, one)), stock.ErrUnknownOrder)
		s.hold(orderOf("ann", "tv", 5))
		assert.ErrorIs(t, errOf(giveBack("1", true, one)), stock.ErrHeld)
		s.ok(s.Confirm(s.ctx, "ann", "order"))

		assert.Equal(t, 1, winners(t, crowd(4, func(int) (stock.Receipt, error) { return giveBack("1", true, one) })))
		assert.ErrorIs(t, errOf(giveBack("1", false, one)), stock.ErrConflict)
		assert.Equal(t, linesOf("tv", 2), s.ok(giveBack("broken", false, one)).Returned)
		assert.Equal(t, stock.RefusalError{Reason: stock.ErrReturnLimit, SKU: "tv", Requested: 4, Left: 3},
			refusalIn(t, errOf(giveBack("2", true, one, one, one, one)), stock.ErrReturnLimit))
		assert.ErrorIs(t, errOf(giveBack("2", true, one, stock.Line{SKU: "cable", Units: 1})), stock.ErrReturnLimit)
		s.assertLevel("tv", 5, 0, 4)

		assert.Equal(t, 3, winners(t, crowd(6, func(i int) (stock.Receipt, error) {
			return giveBack(fmt.Sprint("rest", i), true, one)
		}), stock.ErrReturnLimit))
		s.assertLevel("tv", 8, 0, 1)
		assert.EqualValues(t, 5, s.Stats().Returned)

		// Cancel gives back only what has not been returned.
		s.sell(orderOf("bob", "cable", 3))
		s.ok(s.Return(s.ctx, stock.Return{ID: "1", Buyer: "bob", OrderID: "order", Lines: linesOf("cable", 1), Restock: true}))
		s.ok(s.Cancel(s.ctx, "bob", "order"))
		s.assertLevel("cable", 9, 0, 0)
	})
}
