package stock_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock"
)

func TestBackordersSellBelowZeroAndSayWhichUnits(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "cake", Units: 6})
		s.create(stock.Item{SKU: "pie", Units: 9})
		require.NoError(t, s.SetBackorderLimit(s.ctx, "cake", 5))
		require.NoError(t, s.SetRules(s.ctx, "cake", stock.Rules{PerBuyer: 20}))
		require.ErrorIs(t, s.SetBackorderLimit(s.ctx, "cake", -1), stock.ErrInvalid)
		refusalIn(t, s.SetBackorderLimit(s.ctx, "tart", 1), stock.ErrUnknownSKU)
		limit, err := s.BackorderLimit(s.ctx, "cake")
		require.NoError(t, err)
		assert.EqualValues(t, 5, limit)

		assert.Empty(t, s.sell(orderOf(s.nameOn(0), "cake", 4)).Backordered)
		assert.EqualValues(t, 7, s.refusal(orderOf("ann", "cake", 8), stock.ErrInsufficient).Left)
		refusalIn(t, s.Adjust(s.ctx, stock.Adjustment{ID: "a", SKU: "cake", Delta: -3}), stock.ErrInsufficient)
		mixed := stock.Order{Buyer: s.nameOn(1), ID: "order", Lines: []stock.Line{{SKU: "cake", Units: 5}, {SKU: "pie", Units: 1}}}
		assert.Equal(t, linesOf("cake", 3), s.hold(mixed).Backordered)
		assert.Equal(t, linesOf("cake", 3), s.hold(mixed).Backordered, "in a replay")
		assert.Equal(t, linesOf("cake", 3), s.ok(s.Confirm(s.ctx, mixed.Buyer, "order")).Backordered)
		assert.False(t, s.SoldOut("cake"))

		bob := s.nameOn(2)
		assert.Equal(t, linesOf("cake", 2), s.hold(orderOf(bob, "cake", 2)).Backordered)
		s.assertLevel("cake", -5, 2, 9)
		s.assertNothingSells("cake")

		// What comes back is owed to earlier orders, so the next one is a back-order too.
		s.ok(s.Cancel(s.ctx, bob, "order"))
		assert.Equal(t, linesOf("cake", 1), s.sell(orderOf(s.nameOn(2), "cake", 1)).Backordered)
		require.NoError(t, s.SetBackorderLimit(s.ctx, "cake", 4))
		s.assertNothingSells("cake")

		require.NoError(t, s.Adjust(s.ctx, stock.Adjustment{ID: "delivery", SKU: "cake", Delta: 6}))
		assert.Empty(t, s.sell(orderOf(s.nameOn(1), "cake", 2)).Backordered)
		s.assertLevel("cake", 0, 0, 12)
	})
}

func TestACrowdGetsExactlyTheStockAndTheBackorders(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "cake", Units: 11})
		require.NoError(t, s.SetBackorderLimit(s.ctx, "cake", 49))
		stores := []*stock.Store{s.Store, s.instance(), s.instance()}
		outcomes := crowd(40, func(i int) (stock.Receipt, error) {
			return stores[i%len(stores)].Deduct(s.ctx, orderOf(fmt.Sprint("buyer", i), "cake", 3))
		})
		assert.Equal(t, 20, winners(t, outcomes, stock.ErrInsufficient))
		var backordered int64
		for _, o := range outcomes {
			for _, line := range o.Backordered {
				backordered += line.Units
			}
		}
		assert.Equal(t, int64(49), backordered)
		s.assertLevel("cake", -49, 0, 60)
	})
}

func TestTheLastUnitsInStockArePromisedToOneOrder(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "cake", Units: 2})
		require.NoError(t, s.SetBackorderLimit(s.ctx, "cake", 8))
		g := newGate(t)
		slow := s.tapped(func(tr trip, send func()) error {
			if tr.mentions("back=cake:3") {
				g.pass()
			}
			send()
			return nil
		})
		first := startDeduct(s.ctx, slow, orderOf(s.nameOn(s.shardOf("cake")), "cake", 5))
		g.await()
		assert.Equal(t, linesOf("cake", 3), s.sell(orderOf(s.nameOn(s.shardOf("cake")+1), "cake", 5)).Backordered)
		g.open()
		got := receive(t, first)
		assert.Equal(t, linesOf("cake", 5), s.ok(got.Receipt, got.err).Backordered)
	})
}
