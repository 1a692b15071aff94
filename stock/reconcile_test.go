package stock_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

// The places of a share's numbers in its stored line.
const ledgerAvailable, ledgerSold = 0, 2

func TestReconcileRaisesNoFalseAlarmUnderLoad(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		s := ledgerOpen(t, srv, stock.Config{})
		s.create("cake", 1_000_000)
		s.create("scarce", 5) // its units keep moving between shards
		s.feed()
		stop := s.crowd(func() {
			order := s.next("cake", 2)
			order.Lines = append(order.Lines, stock.Line{SKU: "scarce", Units: 1})
			_, err := s.Reserve(s.ctx, order)
			assert.NoError(t, err)
			_, err = s.Confirm(s.ctx, order.Buyer, order.ID)
			assert.NoError(t, err)
			_, err = s.Return(s.ctx, stock.Return{ID: "r", Buyer: order.Buyer, OrderID: order.ID, Lines: order.Lines[1:], Restock: true})
			assert.NoError(t, err)
			assert.NoError(t, s.Adjust(s.ctx, stock.Adjustment{ID: order.Buyer, SKU: "cake", Delta: 3}))
		})
		var checkers sync.WaitGroup
		for range 10 {
			checkers.Go(func() {
				for range 10 {
					differences, err := s.Reconcile(s.ctx, s.db.books())
					assert.NoError(t, err)
					assert.Empty(t, differences)
				}
			})
		}
		checkers.Wait()
		stop()
		assert.EqualValues(t, 100, s.Stats().Reconciliations)
		orders := s.serial.Load()
		s.agree("cake", stock.Level{Available: 1_000_000 + orders, Sold: 2 * orders})
	})
}

func TestOneUnitIsFoundAndRepairedOnce(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		damage map[int]int64
		redis  stock.Level
	}{
		"a unit too many": {map[int]int64{ledgerAvailable: 1}, stock.Level{Available: 22, Sold: 9}},
		"a lost sale":     {map[int]int64{ledgerAvailable: 1, ledgerSold: -1}, stock.Level{Available: 22, Sold: 8}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ledgerEach(t, stock.Config{}, func(t *testing.T, s *ledgerShop) {
				s.create("cake", 30)
				s.create("sound", 30)
				s.sellCakes(9)
				s.feed()
				s.edit(s.keys(":s:cake")[1], tc.damage)
				other := s.instance(s.client)
				theirs, err := other.Reconcile(s.ctx, s.db.books(), "cake", "cake", "unknown")
				require.NoError(t, err)
				ours := s.reconcile()
				require.Len(t, theirs, 1)
				require.Len(t, ours, 1)
				assert.Equal(t, tc.redis, ours[0].Redis)
				assert.Equal(t, stock.Level{Available: 21, Sold: 9}, ours[0].Database)
				assert.EqualValues(t, 1, s.Stats().Differences)

				s.sellCakes(1)
				var repairs sync.WaitGroup
				repairs.Go(func() { assert.NoError(t, other.Repair(s.ctx, theirs[0])) })
				repairs.Go(func() { assert.NoError(t, s.Repair(s.ctx, ours[0])) })
				repairs.Wait()
				require.NoError(t, s.Repair(s.ctx, ours[0]))
				s.agree("cake", stock.Level{Available: 20, Sold: 10})
				repaired := s.db.all(stock.KindRepaired)
				require.Len(t, repaired, 1)
				assert.Empty(t, repaired[0].Changes)
				assert.EqualValues(t, 20, s.sellOut("cake"))
			})
		})
	}
}

func TestRepairRefusesADifferenceThatIsStaleOrMadeUp(t *testing.T) {
	t.Parallel()
	ledgerEach(t, stock.Config{}, func(t *testing.T, s *ledgerShop) {
		s.create("cake", 30)
		s.feed()
		s.edit(s.keys(":s:cake")[0], map[int]int64{ledgerAvailable: 1})
		differences := s.reconcile()
		require.Len(t, differences, 1)
		require.NoError(t, s.Delete(s.ctx, "cake"))
		require.NoError(t, s.Recreate(s.ctx, stock.Item{SKU: "cake", Units: 7}))
		require.ErrorIs(t, s.Repair(s.ctx, differences[0]), stock.ErrConflict)
		require.ErrorIs(t, s.Repair(s.ctx, stock.Difference{SKU: "cake", Database: stock.Level{Available: 9}}), stock.ErrInvalid)
		s.agree("cake", stock.Level{Available: 7})

		books := s.db.books()
		books.Totals = func(context.Context, int, int64, []string) (map[string]stock.Level, error) { return nil, errLedgerDown }
		_, err := s.Reconcile(s.ctx, books)
		require.ErrorIs(t, err, errLedgerDown)
	})
}
