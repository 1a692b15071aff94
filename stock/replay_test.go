package stock_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

func TestAPayloadStaysWithItsOrder(t *testing.T) {
	t.Parallel()
	ledgerEach(t, stock.Config{}, func(t *testing.T, s *ledgerShop) {
		s.create("cake", 9)
		order := s.next("cake", 2)
		order.Payload = " at=1 pin=open\n\x00%" + strings.Repeat("\xff", 1007)
		for _, receipt := range []stock.Receipt{
			s.ok(s.Reserve(s.ctx, order)), s.ok(s.Reserve(s.ctx, order)), s.ok(s.Confirm(s.ctx, order.Buyer, order.ID)),
			s.ok(s.Return(s.ctx, stock.Return{ID: "r", Buyer: order.Buyer, OrderID: order.ID, Lines: linesOf("cake", 1)})),
			s.ok(s.Lookup(s.ctx, order.Buyer, order.ID)),
		} {
			assert.Equal(t, order.Payload, receipt.Payload)
		}
		for payload, want := range map[string]error{"": stock.ErrConflict, "other": stock.ErrConflict, order.Payload + "x": stock.ErrInvalid} {
			resend := order
			resend.Payload = payload
			require.ErrorIs(t, errOf(s.Reserve(s.ctx, resend)), want)
		}

		s.feed()
		s.agree("cake", stock.Level{Available: 7, Sold: 2})
		events := s.db.all(stock.KindHeld, stock.KindConfirmed, stock.KindReturned)
		require.Len(t, events, 3)
		for _, e := range events {
			assert.Equal(t, order.Payload, e.Payload)
		}
	})
}

// No instance sees the replies to the writes, so only those that answer the replays can know of them.
func TestWhatAReplayAnsweredIsHandedBack(t *testing.T) {
	s := stage(t, redistest.Flush, stock.Config{Journal: true})
	require.ErrorIs(t, s.prepare()(), context.Canceled)
	paid := s.next("cake", 2)
	var losing atomic.Bool
	deaf := s.instance(redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
		send()
		if losing.Load() && ledgerMentions(cmds, "}:o:") && ledgerMentions(cmds, ":holds") {
			return errReplyLost
		}
		return nil
	}))
	s.ok(deaf.Reserve(s.ctx, paid))
	s.ok(deaf.Extend(s.ctx, paid.Buyer, paid.ID, patience*60))

	losing.Store(true)
	orders := make([]stock.Order, 30)
	for i := range orders {
		orders[i] = s.next("cake", 1)
		orders[i].Payload = strings.Repeat("p", i%2)
	}
	winners(t, crowd(len(orders), func(i int) (stock.Receipt, error) { return deaf.Deduct(s.ctx, orders[i]) }), stock.ErrOutcomeUnknown)
	require.ErrorIs(t, errOf(deaf.Confirm(s.ctx, paid.Buyer, paid.ID)), stock.ErrOutcomeUnknown)
	require.NoError(t, deaf.Close())

	for _, store := range []*stock.Store{s.Store, s.newcomer()} {
		assert.Zero(t, winners(t, crowd(len(orders), func(i int) (stock.Receipt, error) { return store.Deduct(s.ctx, orders[i]) })))
		assert.True(t, s.ok(store.Confirm(s.ctx, paid.Buyer, paid.ID)).Replayed)
	}
	s.scene.Strike(t)

	assert.True(t, s.restoreWith(s.Store))
	for _, order := range append(orders, paid) {
		receipt := s.ok(s.Lookup(s.ctx, order.Buyer, order.ID))
		assert.Equal(t, stock.Sold, receipt.State)
		assert.Equal(t, order.Payload, receipt.Payload)
	}
	s.feed()
	s.agree("cake", stock.Level{Available: 56, Sold: 44})
}
