package stock_test

import (
	"context"
	"io"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

// A script for each SKU would leave a memo for each, and so push the orders out of the tail.
func TestARepeatedCreateSkipsWhatItCannotHandBack(t *testing.T) {
	items := []stock.Item{{SKU: "bun1", Units: 1}, {SKU: "bun2", Units: 2}}
	repeat := func(journal bool) func(*testing.T) {
		return func(t *testing.T) {
			s := stage(t, redistest.OldSnapshot, stock.Config{Journal: journal})
			s.create("cake", 1)
			s.scene.Mark(t)
			first := s.newcomer()
			require.NoError(t, first.Create(s.ctx, items...))
			if journal {
				stop := s.relay(first, "db", s.db.record)
				s.await("the journal is empty", func() bool {
					length := s.do("XLEN", s.keys(":journal")[0])
					n, _ := length.AsInt64()
					return n == 0
				})
				require.ErrorIs(t, stop(), context.Canceled)
			}
			require.NoError(t, first.Close())

			var scripted atomic.Bool
			second := s.instance(redistest.Tap(s.scene.Client(t), func(_ context.Context, cmds [][]string, send func()) error {
				if ledgerMentions(cmds, ":b:bun") {
					scripted.Store(true)
				}
				send()
				return nil
			}))
			require.NoError(t, second.Create(s.ctx, items...))
			assert.False(t, scripted.Load())

			// It still knows what it relied on.
			s.scene.Strike(t)
			require.ErrorIs(t, s.buy(second, s.next("bun1", 1)), stock.ErrLost)
		}
	}
	ledgerTogether(t, map[string]func(*testing.T){"no journal": repeat(false), "delivered": repeat(true)})
}

// The instance that deleted has gone, and another finds the SKU deleted.
func TestARepeatedDeleteIsHandedBack(t *testing.T) {
	s := stage(t, redistest.OldSnapshot, stock.Config{Journal: true, Shards: 3})
	stop := s.prepare()
	s.stockEveryShard("pie")
	s.agree("pie", stock.Level{Available: 87, Sold: 3})
	require.ErrorIs(t, stop(), context.Canceled)
	s.scene.Mark(t)
	first := s.newcomer()
	require.NoError(t, first.Delete(s.ctx, "pie"))
	require.NoError(t, first.Close())
	require.NoError(t, s.Delete(s.ctx, "pie"))
	s.scene.Strike(t)

	assert.True(t, s.restoreWith(s.Store))
	require.ErrorIs(t, s.buy(s.Store, s.next("pie", 1)), stock.ErrUnknownSKU)
	s.feed()
	s.agree("cake", stock.Level{Available: 88, Sold: 12})
	assert.Zero(t, s.db.level("pie"))
}

// The replies to a Confirm and two returns are lost, and their instance leaves. Another repeats them.
func TestEveryRepeatedChangeOfASaleIsHandedBack(t *testing.T) {
	s := stage(t, redistest.Flush, stock.Config{Journal: true})
	require.ErrorIs(t, s.prepare()(), context.Canceled)
	s.ok(s.Reserve(s.ctx, ledgerOrder("ada", "1", "cake", 5)))
	require.ErrorIs(t, errOf(s.Cancel(s.ctx, "bob", "1")), stock.ErrUnknownOrder) // Redis then has the scripts
	changes := func(store *stock.Store) (errs []error) {
		errs = append(errs, errOf(store.Confirm(s.ctx, "ada", "1")))
		for _, id := range []string{"first", "second"} {
			lines := []stock.Line{{SKU: "cake", Units: 1}}
			errs = append(errs, errOf(store.Return(s.ctx, stock.Return{ID: id, Buyer: "ada", OrderID: "1", Lines: lines, Restock: true})))
		}
		return errs
	}
	unlucky := s.instance(redistest.Tap(s.scene.Client(t), func(_ context.Context, cmds [][]string, send func()) error {
		send()
		if ledgerMentions(cmds, `"word"`) {
			return io.ErrUnexpectedEOF
		}
		return nil
	}))
	for _, err := range changes(unlucky) {
		require.ErrorIs(t, err, stock.ErrOutcomeUnknown)
	}
	require.NoError(t, unlucky.Close())
	require.Equal(t, make([]error, 3), changes(s.Store))
	s.scene.Strike(t)

	assert.True(t, s.restoreWith(s.Store))
	require.Equal(t, make([]error, 3), changes(s.Store))
	s.feed()
	s.agree("cake", stock.Level{Available: 85, Sold: 15})
}

// The instance that repaired has gone. Redis then goes back to the level that was too high.
func TestARepeatedRepairWitnessesALoss(t *testing.T) {
	s := stage(t, redistest.OldSnapshot, stock.Config{Journal: true})
	stop := s.prepare()
	s.edit(s.keys(":s:cake")[0], map[int]int64{ledgerAvailable: 1})
	differences := s.reconcile()
	require.Len(t, differences, 1)
	require.ErrorIs(t, stop(), context.Canceled)
	s.scene.Mark(t)
	first := s.newcomer()
	require.NoError(t, first.Repair(s.ctx, differences[0]))
	require.NoError(t, first.Close())
	require.NoError(t, s.Repair(s.ctx, differences[0]))
	s.scene.Strike(t)

	require.ErrorIs(t, s.buy(s.Store, s.next("cake", 89)), stock.ErrLost)
}

// An instance makes a change, hands it back after a wipe, and leaves. Another repeats the change,
// and Redis is wiped again before the database has any of it.
func TestARepeatAfterARestoreIsHandedBack(t *testing.T) {
	twice := func(want stock.Level, prepare func(*lossScene) func(*stock.Store) error) func(*testing.T) {
		return func(t *testing.T) {
			s := stage(t, redistest.Flush, stock.Config{Journal: true})
			require.ErrorIs(t, s.prepare()(), context.Canceled)
			change, first := prepare(s), s.newcomer()
			require.NoError(t, change(first))
			s.scene.Strike(t)
			assert.True(t, s.restoreWith(first))
			require.NoError(t, first.Close())
			require.NoError(t, s.answer(func() error { return change(s.Store) }))
			s.scene.Strike(t)

			assert.True(t, s.restoreWith(s.Store))
			s.feed()
			s.agree("cake", want)
		}
	}
	ledgerTogether(t, map[string]func(*testing.T){
		"a move": twice(stock.Level{Available: 48, Sold: 12}, func(s *lossScene) func(*stock.Store) error {
			other := newShop(s.t, redistest.Start(s.t, redistest.Mini), stock.Config{})
			other.create(stock.Item{SKU: "cake", Units: 50})
			return func(here *stock.Store) error { return here.Move(s.ctx, other.Store, van) }
		}),
		"a confirmation": twice(stock.Level{Available: 83, Sold: 17}, func(s *lossScene) func(*stock.Store) error {
			s.ok(s.Reserve(s.ctx, ledgerOrder("ada", "1", "cake", 5)))
			return func(here *stock.Store) error { return errOf(here.Confirm(s.ctx, "ada", "1")) }
		}),
	})
}
