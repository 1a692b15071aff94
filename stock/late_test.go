package stock_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

// latecomer starts an instance that can hand nothing back until it is reachable.
func (s *lossScene) latecomer(reachable *atomic.Bool) *stock.Store {
	return s.instance(redistest.Tap(s.scene.Client(s.t), func(_ context.Context, cmds [][]string, send func()) error {
		if ledgerMentions(cmds, ":lost:") && !reachable.Load() {
			return errNeverLeft
		}
		send()
		return nil
	}))
}

// lateScene has an instance that is away while its changes are lost, and restored without them.
type lateScene struct {
	*lossScene
	late      *stock.Store
	reachable atomic.Bool
}

// stageLate books 100 cakes and a hold of ada's on two. The late instance is then the only one.
func stageLate(t *testing.T) *lateScene {
	s := &lateScene{lossScene: stage(t, redistest.Flush, stock.Config{Journal: true})}
	stop := s.feed()
	s.create("cake", 100)
	s.ok(s.Reserve(s.ctx, withHold(time.Hour, ledgerOrder("ada", "1", "cake", 2))))
	s.agree("cake", stock.Level{Available: 98, Held: 2})
	require.ErrorIs(t, stop(), context.Canceled)
	require.NoError(t, s.Close())
	s.late = s.latecomer(&s.reachable)
	s.ok(s.late.Lookup(s.ctx, "ada", "1"))
	return s
}

// goOnWithout wipes Redis, and has a newcomer restore it and feed the database.
func (s *lateScene) goOnWithout() {
	s.scene.Strike(s.t)
	s.Store = s.newcomer()
	require.True(s.t, s.restoreWith(s.Store))
	s.feed()
}

// comeBack lets the late instance hand its changes back, once the database has all the others.
func (s *lateScene) comeBack() {
	require.Empty(s.t, s.reconcile())
	s.reachable.Store(true)
	s.await("it has handed its changes back", func() bool { return s.late.Stats().HandedBack > 0 })
	require.True(s.t, s.restoreWith(s.Store))
}

// expire ends ada's hold, which only this instance can sweep.
func (s *lateScene) expire(sweeper *stock.Store) {
	const deadline = 2 // its place in the order
	s.edit(s.keys(":o:ada:1")[0], map[int]int64{deadline: -time.Hour.Milliseconds()})
	s.do("ZADD", s.keys(":holds")[0], "1", "ada:1")
	s.await("the hold has expired", func() bool { return sweeper.Stats().Expired == 1 })
}

// Each waits for two restores, so they run side by side.
func TestWhatIsHandedBackLateCountsOnce(t *testing.T) {
	ledgerTogether(t, map[string]func(*testing.T){
		"an expiry":                     lateExpiry,
		"a sale of a hold that expired": lateSale,
		"calls that were sent again":    lateRepeats,
	})
}

func lateExpiry(t *testing.T) {
	s := stageLate(t)
	s.expire(s.late)
	s.goOnWithout()
	s.expire(s.Store)
	s.comeBack()

	s.agree("cake", stock.Level{Available: 100})
	assert.Len(t, s.db.all(stock.KindExpired), 1)
}

func lateSale(t *testing.T) {
	s := stageLate(t)
	damaged := stock.Return{ID: "a b", Buyer: "ada", OrderID: "1", Lines: []stock.Line{{SKU: "cake", Units: 1}}}
	s.ok(s.late.Confirm(s.ctx, "ada", "1"))
	s.ok(s.late.Return(s.ctx, damaged))
	s.goOnWithout()
	s.expire(s.Store)
	s.comeBack()

	assert.True(t, s.ok(s.Return(s.ctx, damaged)).Replayed)
	s.agree("cake", stock.Level{Available: 98, Sold: 2})
	var kinds []stock.Kind
	for _, e := range s.db.all() {
		kinds = append(kinds, e.Kind)
	}
	assert.Equal(t, []stock.Kind{stock.KindCreated, stock.KindHeld, stock.KindExpired, stock.KindSold, stock.KindReturned}, kinds)
}

func lateRepeats(t *testing.T) {
	s := stageLate(t)
	calls := func(store *stock.Store) {
		require.NoError(t, store.Create(s.ctx, stock.Item{SKU: "pie", Units: 10, PerBuyer: 4}))
		require.NoError(t, store.Adjust(s.ctx, stock.Adjustment{ID: "more", SKU: "pie", Delta: 5}))
		s.ok(store.Deduct(s.ctx, ledgerOrder("bob", "1", "pie", 3)))
		s.ok(store.Return(s.ctx, stock.Return{ID: "r", Buyer: "bob", OrderID: "1", Lines: []stock.Line{{SKU: "pie", Units: 1}}, Restock: true}))
		s.ok(store.Amend(s.ctx, stock.Amendment{ID: "more", Buyer: "ada", OrderID: "1", Lines: []stock.Line{{SKU: "cake", Units: 5}}}))
		s.ok(store.Confirm(s.ctx, "ada", "1"))
	}
	calls(s.late)
	notRepeated := stock.Adjustment{ID: "one more", SKU: "pie", Delta: 1}
	require.NoError(t, s.late.Adjust(s.ctx, notRepeated))
	s.ok(s.late.Deduct(s.ctx, ledgerOrder("eve", "only once", "pie", 1)))
	s.goOnWithout()
	calls(s.Store)
	s.comeBack()

	require.NoError(t, s.Adjust(s.ctx, notRepeated))
	s.agree("cake", stock.Level{Available: 95, Sold: 5})
	s.agree("pie", stock.Level{Available: 13, Sold: 3})
	s.ok(s.Deduct(s.ctx, ledgerOrder("bob", "2", "pie", 2)))
	require.ErrorIs(t, errOf(s.Deduct(s.ctx, ledgerOrder("bob", "3", "pie", 1))), stock.ErrBuyerLimit)
}
