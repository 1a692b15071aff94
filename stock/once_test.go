package stock_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock"
)

func TestOrderSentAgainGetsItsState(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 3, PerBuyer: 2})
		sold, held := orderOf("ann", "tv", 2), orderOf("bob", "tv", 1) // one ID, two buyers
		sale, hold := s.sell(sold), s.hold(held)
		require.False(t, sale.Replayed || hold.Replayed)
		s.refusal(orderOf("cy", "tv", 1), stock.ErrInsufficient)
		require.NoError(t, s.CloseSale(s.ctx, "tv"))

		sale.Replayed, hold.Replayed = true, true
		sold.Lines = append(linesOf("tv", 1), linesOf("tv", 1)...)
		assert.Equal(t, sale, s.ok(s.instance().Deduct(s.ctx, sold)))
		assert.Equal(t, hold, s.hold(held))
		assert.ErrorIs(t, errOf(s.Deduct(s.ctx, orderOf("ann", "tv", 1))), stock.ErrConflict)
		assert.ErrorIs(t, errOf(s.Deduct(s.ctx, held)), stock.ErrConflict)
		s.assertLevel("tv", 0, 1, 2)

		s.ok(s.Cancel(s.ctx, "ann", "order"))
		receipt, err := s.Deduct(s.ctx, sold)
		assert.ErrorIs(t, err, stock.ErrCancelled)
		assert.Equal(t, stock.Cancelled, receipt.State)
		s.assertLevel("tv", 2, 1, 0)
	})
}

func TestCopiesOnManyInstancesSellOnce(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 6})
		stores := []*stock.Store{s.Store, s.instance(), s.instance()}
		assert.Equal(t, 1, winners(t, crowd(12, func(i int) (stock.Receipt, error) {
			return stores[i%3].Deduct(s.ctx, orderOf("ann", "tv", 6))
		})))
		s.assertLevel("tv", 0, 0, 6)
	})
}

func TestCancelRefusesAnOrderThatIsStillOnItsWay(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		slow, gate := s.gated()
		done := startDeduct(s.ctx, slow, orderOf("ann", "tv", 1))
		gate.await()
		assert.ErrorIs(t, errOf(s.Lookup(s.ctx, "ann", "order")), stock.ErrUnknownOrder)
		assert.ErrorIs(t, errOf(s.Cancel(s.ctx, "ann", "order")), stock.ErrUnknownOrder)
		gate.open()
		assert.ErrorIs(t, receive(t, done).err, stock.ErrCancelled)
		s.assertLevel("tv", 9, 0, 0)
	})
}

// waitingContext tells when a call starts to wait.
type waitingContext struct {
	context.Context
	waits func()
}

func (c waitingContext) Done() <-chan struct{} {
	c.waits()
	return c.Context.Done()
}

// startWaiting is startDeduct that returns once the call is queued.
func startWaiting(ctx context.Context, t *testing.T, store *stock.Store, order stock.Order) <-chan outcome {
	waits := make(chan struct{})
	done := startDeduct(waitingContext{ctx, sync.OnceFunc(func() { close(waits) })}, store, order)
	receive(t, waits)
	return done
}

func TestDoubleClickTravelsOnce(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		store, gate := s.gated()
		first := startDeduct(s.ctx, store, orderOf("ann", "tv", 1))
		gate.await()
		second := startWaiting(s.ctx, t, store, orderOf("ann", "tv", 1))
		gate.open()
		assert.Equal(t, 1, winners(t, []outcome{receive(t, first), receive(t, second)}))
		assert.Equal(t, stock.Stats{Accepted: 1, Replayed: 1, Merged: 1, Batches: 1, Shards: int64(s.cfg.Shards)}, store.Stats())
	})
}

func TestSecondClickOutlivesTheFirst(t *testing.T) {
	eachShop(t, stock.Config{Shards: 1}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		store, gate := s.gated()
		ctx, leave := context.WithCancel(s.ctx)
		first := startDeduct(ctx, store, orderOf("ann", "tv", 1))
		gate.await()
		second := startWaiting(s.ctx, t, store, orderOf("ann", "tv", 1))
		leave()
		err := receive(t, first).err
		assert.ErrorIs(t, err, stock.ErrOutcomeUnknown)
		assert.ErrorIs(t, err, context.Canceled)
		gate.open()
		assert.NoError(t, receive(t, second).err)
		s.assertLevel("tv", 8, 0, 1)
	})
}

func TestBatchMatesDoNotAffectEachOther(t *testing.T) {
	eachShop(t, stock.Config{Shards: 1}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9, PerBuyer: 2})
		store, gate := s.gated()
		for _, buyer := range []string{"busy", "busier"} {
			done := startDeduct(s.ctx, store, orderOf(buyer, "tv", 1))
			gate.await()
			defer func() { assert.NoError(t, receive(t, done).err) }()
		}
		queue := func(order stock.Order) <-chan outcome { return startWaiting(s.ctx, t, store, order) }
		ctx, leave := context.WithCancel(s.ctx)
		leaver := startWaiting(ctx, t, store, orderOf("leaver", "tv", 1))
		accepted, otherLines := queue(orderOf("ann", "tv", 2)), queue(orderOf("ann", "tv", 1))
		overLimit, last := queue(withID("2", orderOf("ann", "tv", 1))), queue(orderOf("bob", "tv", 1))
		leave()
		err := receive(t, leaver).err
		assert.ErrorIs(t, err, context.Canceled)
		assert.NotErrorIs(t, err, stock.ErrOutcomeUnknown)
		gate.open()
		assert.NoError(t, receive(t, accepted).err)
		assert.ErrorIs(t, receive(t, otherLines).err, stock.ErrConflict)
		assert.ErrorIs(t, receive(t, overLimit).err, stock.ErrBuyerLimit)
		assert.NoError(t, receive(t, last).err)
		assert.ErrorIs(t, errOf(s.Lookup(s.ctx, "leaver", "order")), stock.ErrUnknownOrder)
		assert.EqualValues(t, 4, store.Stats().Batches, "only the second call on one order needs a batch of its own")
	})
}

func TestRecordsGoAwayAfterRetention(t *testing.T) {
	eachShop(t, stock.Config{Retention: 300 * time.Millisecond}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 3000})
		s.hold(orderOf("patient", "tv", 1))
		// The SKU spreads to the shards that sell it, and what it has there is no record.
		records := func() []string {
			return slices.DeleteFunc(s.keys(), func(key string) bool {
				return strings.HasSuffix(key, ":s:tv") || strings.HasSuffix(key, ":t:tv") || strings.HasSuffix(key, ":skus")
			})
		}
		before := records()

		sales := s.scaled(700, 20)
		winners(t, crowd(sales, func(i int) (stock.Receipt, error) { return s.Deduct(s.ctx, orderOf(fmt.Sprint(i), "tv", 1)) }))
		s.hold(withHold(time.Millisecond, orderOf("gone", "tv", 1)))
		require.ErrorIs(t, errOf(s.Cancel(s.ctx, "unseen", "order")), stock.ErrUnknownOrder)
		require.NoError(t, s.Adjust(s.ctx, stock.Adjustment{ID: "a", SKU: "tv", Delta: 1}))
		s.hold(orderOf("ann", "tv", 1))
		s.ok(s.Confirm(s.ctx, "ann", "order"))
		// On a slow machine the order is forgotten first.
		winners(t, []outcome{outcomeOf(s.Return(s.ctx, stock.Return{ID: "r", Buyer: "ann", OrderID: "order", Lines: linesOf("tv", 1)}))}, stock.ErrUnknownOrder)

		waitUntil(t, "only the hold is left", func() bool { return slices.Equal(before, records()) })
		assert.Equal(t, stock.Held, s.ok(s.Lookup(s.ctx, "patient", "order")).State)
		s.assertLevel("tv", int64(2999-sales), 1, int64(sales+1))
		assert.False(t, s.sell(orderOf("0", "tv", 1)).Replayed)
	})
}

func TestRetentionCountsFromTheEndOfAHold(t *testing.T) {
	const retention = 500 * time.Millisecond
	eachRealShop(t, stock.Config{Shards: 1, Retention: retention}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 1})
		s.hold(orderOf("ann", "tv", 1))
		time.Sleep(retention)
		beforeEnd := time.Now()
		s.ok(s.Confirm(s.ctx, "ann", "order"))
		waitUntil(t, "the order is forgotten", func() bool { return errOf(s.Lookup(s.ctx, "ann", "order")) != nil })
		assert.GreaterOrEqual(t, time.Since(beforeEnd), retention-time.Millisecond)
	})
}

func TestForgottenOrderIsNeverCalledCancelled(t *testing.T) {
	eachShop(t, stock.Config{Shards: 1}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		cfg := s.cfg
		cfg.Retention = time.Millisecond
		forgetful := s.open(s.client, cfg)
		s.hold(orderOf("ann", "tv", 1))
		s.ok(forgetful.Confirm(s.ctx, "ann", "order"))
		waitUntil(t, "the order is forgotten", func() bool { return errOf(s.Lookup(s.ctx, "ann", "order")) != nil })

		for i, got := range []outcome{
			outcomeOf(s.Cancel(s.ctx, "ann", "order")), outcomeOf(s.Cancel(s.ctx, "ann", "order")),
			outcomeOf(s.Lookup(s.ctx, "ann", "order")), outcomeOf(s.Confirm(s.ctx, "ann", "order")),
			outcomeOf(s.Extend(s.ctx, "ann", "order", time.Hour)),
			outcomeOf(s.Return(s.ctx, stock.Return{ID: "r", Buyer: "ann", OrderID: "order", Lines: linesOf("tv", 1)})),
		} {
			assert.Equal(t, outcome{err: stock.ErrUnknownOrder}, got, "call %d", i)
		}
		assert.Zero(t, s.Stats().Cancelled)
		assert.ErrorIs(t, errOf(s.Deduct(s.ctx, orderOf("ann", "tv", 1))), stock.ErrCancelled)
		s.assertLevel("tv", 8, 0, 1)
	})
}
