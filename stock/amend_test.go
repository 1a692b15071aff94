package stock_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

func amendmentOf(id, buyer string, lines ...[]stock.Line) stock.Amendment {
	a := stock.Amendment{ID: id, Buyer: buyer, OrderID: "order"}
	for _, some := range lines {
		a.Lines = append(a.Lines, some...)
	}
	return a
}

func TestAmendChangesAHoldOnce(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "cake", Units: 9})
		original := orderOf("ann", "cake", 2)
		original.Payload = "gift"
		held := s.hold(original)
		s.create(stock.Item{SKU: "tea", Units: 5}) // it is younger than the hold

		all := amendmentOf("1", "ann", linesOf("cake", 9), linesOf("tea", 1))
		want := stock.Receipt{State: stock.Held, Lines: all.Lines, ExpiresAt: held.ExpiresAt, Payload: "gift"}
		assert.Equal(t, want, s.ok(s.Amend(s.ctx, all)))
		s.refusal(orderOf("bob", "cake", 1), stock.ErrInsufficient)

		s.ok(s.Amend(s.ctx, amendmentOf("2", "ann", linesOf("tea", 3))))
		s.sell(orderOf("bob", "cake", 1))
		want.Lines, want.Replayed = linesOf("tea", 3), true
		assert.Equal(t, want, s.ok(s.Amend(s.ctx, all)), "a late copy of the first amendment")
		assert.Equal(t, want, s.hold(original), "a late copy of the Reserve")
		require.ErrorIs(t, errOf(s.Amend(s.ctx, amendmentOf("1", "ann", linesOf("tea", 3)))), stock.ErrConflict)
		original.Lines = linesOf("cake", 1)
		require.ErrorIs(t, errOf(s.Reserve(s.ctx, original)), stock.ErrConflict)
		s.assertLevel("cake", 8, 0, 1)
		s.assertLevel("tea", 2, 3, 0)
		assert.EqualValues(t, 2, s.Stats().Amended)

		s.ok(s.Cancel(s.ctx, "ann", "order"))
		s.assertLevel("tea", 5, 0, 0)
		require.ErrorIs(t, errOf(s.Amend(s.ctx, amendmentOf("3", "ann", linesOf("tea", 1)))), stock.ErrCancelled)
		require.ErrorIs(t, errOf(s.Amend(s.ctx, amendmentOf("3", "bob", linesOf("tea", 1)))), stock.ErrConfirmed)
		require.ErrorIs(t, errOf(s.Amend(s.ctx, amendmentOf("3", "cy", linesOf("tea", 1)))), stock.ErrUnknownOrder)
	})
}

func TestARefusedAmendmentLeavesTheHold(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "cake", Units: 9, PerBuyer: 4}, stock.Item{SKU: "tea", Units: 2},
			stock.Item{SKU: "soon", Units: 2, Opens: time.Now().Add(time.Hour)})
		s.sell(withID("earlier", orderOf("ann", "cake", 1)))
		held := s.hold(orderOf("ann", "cake", 2))
		amend := func(lines ...[]stock.Line) error { return errOf(s.Amend(s.ctx, amendmentOf("1", "ann", lines...))) }

		over := stock.RefusalError{Reason: stock.ErrBuyerLimit, SKU: "cake", Requested: 2, Left: 1, Limit: 4}
		assert.Equal(t, over, refusalIn(t, amend(linesOf("cake", 4), linesOf("tea", 1)), stock.ErrBuyerLimit))
		require.ErrorIs(t, amend(linesOf("cake", 1), linesOf("tea", 3)), stock.ErrInsufficient)
		require.ErrorIs(t, amend(linesOf("cake", 3), linesOf("soon", 1)), stock.ErrNotOnSale)
		require.ErrorIs(t, amend(linesOf("none", 1)), stock.ErrUnknownSKU)
		require.ErrorIs(t, amend(), stock.ErrInvalid)
		require.ErrorIs(t, amend(linesOf("cake", 0)), stock.ErrInvalid)
		require.ErrorIs(t, errOf(s.Amend(s.ctx, amendmentOf(strings.Repeat("x", 257), "ann", linesOf("cake", 1)))), stock.ErrInvalid)
		assert.Equal(t, held, s.ok(s.Lookup(s.ctx, "ann", "order")))
		s.assertLevel("cake", 6, 2, 1)
		s.assertLevel("tea", 2, 0, 0)

		require.NoError(t, s.CloseSale(s.ctx, "cake"))
		require.ErrorIs(t, amend(linesOf("cake", 3)), stock.ErrNotOnSale)
		require.NoError(t, amend(linesOf("cake", 1), linesOf("tea", 2)), "a line can shrink after its sale")
	})
}

func TestAmendmentsCountTowardTheCap(t *testing.T) {
	eachShop(t, stock.Config{Shards: 1}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "cake", Units: 1000})
		s.hold(orderOf("ann", "cake", 1))
		require.NoError(t, s.SetRules(s.ctx, "cake", stock.Rules{OrdersPerSecond: 1}))
		var err error
		for units := int64(2); units < 50 && err == nil; units++ {
			_, err = s.Amend(s.ctx, amendmentOf(fmt.Sprint(units), "ann", linesOf("cake", units)))
		}
		require.ErrorIs(t, err, stock.ErrRateLimit)
		assert.Positive(t, s.Stats().Amended)
	})
}

func TestAHoldHasALimitOfAmendments(t *testing.T) {
	t.Parallel()
	s := newShop(t, redistest.Start(t, redistest.Single), stock.Config{})
	s.create(stock.Item{SKU: "cake", Units: 1})
	s.hold(orderOf("ann", "cake", 1))
	for i := range 200 {
		s.ok(s.Amend(s.ctx, amendmentOf(fmt.Sprint(i), "ann", linesOf("cake", 1))))
	}
	require.ErrorIs(t, errOf(s.Amend(s.ctx, amendmentOf("more", "ann", linesOf("cake", 1)))), stock.ErrInvalid)
}

func TestAnAmendmentThatWasOvertakenChangesNothing(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "cake", Units: 9})
		s.hold(orderOf("ann", "cake", 2))
		g := newGate(t)
		slow := s.tapped(func(tr trip, send func()) error {
			if tr.mentions("amended=") {
				g.pass()
			}
			send()
			return nil
		})
		done := make(chan error, 1)
		go func() { done <- errOf(slow.Amend(s.ctx, amendmentOf("1", "ann", linesOf("cake", 1)))) }()
		g.await()
		s.ok(s.Confirm(s.ctx, "ann", "order"))
		g.open()
		require.ErrorIs(t, receive(t, done), stock.ErrConfirmed)
		s.assertLevel("cake", 7, 0, 2)
	})
}

func TestAmendmentsSurviveARestore(t *testing.T) {
	t.Parallel()
	ledgerEach(t, stock.Config{}, func(t *testing.T, s *ledgerShop) {
		stop := s.feed()
		require.NoError(t, s.Create(s.ctx, stock.Item{SKU: "cake", Units: 9}, stock.Item{SKU: "tea", Units: 9, PerBuyer: 2}))
		original := stock.Order{ID: "order", Buyer: "ann", Lines: append(linesOf("cake", 1), linesOf("tea", 2)...)}
		s.ok(s.Reserve(s.ctx, original))
		require.NoError(t, s.SetRules(s.ctx, "cake", stock.Rules{PerBuyer: 3}))
		change := amendmentOf("a b", "ann", linesOf("cake", 3))
		s.ok(s.Amend(s.ctx, change))
		s.agree("cake", stock.Level{Available: 6, Held: 3})
		event := s.db.all(stock.KindAmended)[0]
		assert.Equal(t, "a b", event.RequestID)
		assert.Equal(t, change.Lines, event.Lines)

		require.NotErrorIs(t, stop(), stock.ErrLost)
		s.wipe()
		require.NoError(t, errOf(s.Restore(s.ctx, s.db.records)))
		s.feed()
		assert.True(t, s.ok(s.Amend(s.ctx, change)).Replayed)
		assert.True(t, s.ok(s.Reserve(s.ctx, original)).Replayed)
		require.ErrorIs(t, errOf(s.Deduct(s.ctx, ledgerOrder("ann", "2", "cake", 1))), stock.ErrBuyerLimit)
		s.ok(s.Deduct(s.ctx, ledgerOrder("ann", "3", "tea", 2)))
		s.ok(s.Confirm(s.ctx, "ann", "order"))
		s.agree("cake", stock.Level{Available: 6, Sold: 3})
		s.agree("tea", stock.Level{Available: 7, Sold: 2})
	})
}

func TestAnAmendmentTakesOnlyUnitsThatExist(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "cake", Units: 90})
		s.hold(orderOf("ann", "cake", 5))
		require.NoError(t, errOf(s.Count(s.ctx, stock.Count{ID: "shelf", SKU: "cake", OnHand: 3})))
		require.ErrorIs(t, errOf(s.Amend(s.ctx, amendmentOf("1", "ann", linesOf("cake", 6)))), stock.ErrInsufficient)
		s.ok(s.Amend(s.ctx, amendmentOf("2", "ann", linesOf("cake", 1))))
		s.assertLevel("cake", 2, 1, 0)

		require.NoError(t, s.SetBackorderLimit(s.ctx, "cake", 10))
		s.ok(s.Amend(s.ctx, amendmentOf("3", "ann", linesOf("cake", 3))))
		require.ErrorIs(t, errOf(s.Amend(s.ctx, amendmentOf("4", "ann", linesOf("cake", 4)))), stock.ErrInsufficient)
		s.assertLevel("cake", 0, 3, 0)
		s.sell(orderOf("bob", "cake", 2))
	})
}
