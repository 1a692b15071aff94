package stock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/stock"
)

// startConfirm returns once a Confirm has read ann's order, and stops it before it writes.
func (s *shop) startConfirm() (<-chan outcome, *gate) {
	g := newGate(s.t)
	store := s.tapped(func(tr trip, send func()) error {
		if tr.mentions(`"confirmed"`) {
			g.pass()
		}
		send()
		return nil
	})
	done := make(chan outcome, 1)
	go func() { done <- outcomeOf(store.Confirm(s.ctx, "ann", "order")) }()
	g.await()
	return done, g
}

func TestConfirmThatIsOvertakenIsDecidedAnew(t *testing.T) {
	eachShop(t, stock.Config{Shards: 1}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		s.hold(orderOf("ann", "tv", 2))
		confirm, gate := s.startConfirm()
		s.ok(s.Cancel(s.ctx, "ann", "order"))
		gate.open()
		assert.ErrorIs(t, receive(t, confirm).err, stock.ErrCancelled)
		s.assertLevel("tv", 9, 0, 0)
	})
}

func TestConfirmThatIsWrittenAfterTheDeadlineSellsNothing(t *testing.T) {
	eachRealShop(t, stock.Config{Shards: 1}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		receipt := s.hold(withHold(2*time.Second, orderOf("ann", "tv", 2)))
		s.do("DEL", s.key(0, "holds")) // so that no sweeper ends it
		confirm, gate := s.startConfirm()
		sleepPast(receipt.ExpiresAt)
		gate.open()
		assert.ErrorIs(t, receive(t, confirm).err, stock.ErrExpired)
		s.assertLevel("tv", 9, 0, 0)
	})
}
