package ledger_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/stock"
)

func TestAShortfallAndALimitOutliveCompactionAndAWipe(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s, ctx := newShop(t, d), t.Context()
		s.cfg.Stock.Retention = brief
		l := s.stock(s.open())
		buyers := []string{"ann", "bob", "cy", "di", "ed"}
		for _, buyer := range buyers {
			_, err := l.Store().Reserve(ctx, cakes(buyer, 1))
			require.NoError(t, err)
		}
		require.NoError(t, l.Store().SetBackorderLimit(ctx, "cake", 1))
		_, err := l.Store().Count(ctx, stock.Count{ID: "c", SKU: "cake", OnHand: 3})
		require.NoError(t, err)
		assert.Empty(t, s.reconcile(l))
		s.awaitCompaction()
		require.NoError(t, l.Close())

		s.wipe()
		l = s.open()
		booked, err := l.Level(ctx, "cake")
		require.NoError(t, err)
		assert.Equal(t, stock.Level{Available: -2, Held: 5}, booked)
		next := func(buyer string) (stock.Receipt, error) {
			_, err := l.Store().Cancel(ctx, buyer, "1")
			require.NoError(t, err)
			return l.Store().Deduct(ctx, stock.Order{ID: "2", Buyer: buyer, Lines: cakes("", 1).Lines})
		}
		_, err = next(buyers[0])
		require.ErrorIs(t, err, stock.ErrInsufficient)
		for _, buyer := range buyers[1:] {
			receipt, err := next(buyer)
			require.NoError(t, err)
			assert.Equal(t, receipt.Lines, receipt.Backordered)
		}
		level, err := l.Store().Count(ctx, stock.Count{ID: "c", SKU: "cake", OnHand: 3})
		require.NoError(t, err)
		assert.Equal(t, stock.Level{Available: -1, Sold: 4}, level, "the count's ID is still known")
		assert.Empty(t, s.reconcile(l))
	})
}
