package stock_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/internal/testkit/released"
	"github.com/shopcache/shopcache/stock"
)

// A restore waits three seconds, so these run side by side.
func TestHandingBack(t *testing.T) {
	ledgerTogether(t, map[string]func(*testing.T){
		"after a failover":                  handsBackEveryOrder(redistest.CutOffReplica),
		"after a flush":                     handsBackEveryOrder(redistest.Flush),
		"not what every consumer has":       handsBackNothingDelivered,
		"the beginnings of what it changed": handsBackBeginnings,
		"the end of a hold that nobody got": handsBackNoUnknownHold,
		"the amendments of an expired hold": handsBackAmendmentsOfAnExpiredHold,
		"not an order that nobody got":      handsBackNoUnknownOrder,
		"what a repeat was told is done":    handsBackRepeats,
		"in the middle of a restore":        handsBackLate,
		"beside the release":                handsBackBesideTheRelease,
	})
}

// Two instances sell while the database is down, and a third restores.
func handsBackEveryOrder(fault redistest.Fault) func(*testing.T) {
	return func(t *testing.T) {
		s := stage(t, fault, stock.Config{Journal: true, Shards: 3})
		require.ErrorIs(t, s.prepare()(), context.Canceled)
		s.sellCakes(8)
		s.scene.Mark(t)

		sellers, orders := []*stock.Store{s.Store, s.newcomer()}, make([]stock.Order, 60)
		require.Equal(t, len(orders), winners(t, crowd(len(orders), func(i int) (stock.Receipt, error) {
			orders[i] = s.next("cake", 1)
			return sellers[i%2].Deduct(s.ctx, orders[i])
		})))
		s.ok(sellers[1].Reserve(s.ctx, ledgerOrder("ada", "paid", "cake", 2)))
		s.ok(s.Confirm(s.ctx, "ada", "paid"))
		s.ok(sellers[1].Cancel(s.ctx, "buyer1", "1"))
		require.NoError(t, errOf(s.Count(s.ctx, stock.Count{ID: "shelf", SKU: "cake", OnHand: 15})))
		require.NoError(t, s.Adjust(s.ctx, stock.Adjustment{ID: "more", SKU: "cake", Delta: 10}))
		s.scene.Strike(t)

		assert.True(t, s.restoreWith(s.newcomer()))
		assert.GreaterOrEqual(t, sellers[0].Stats().HandedBack+sellers[1].Stats().HandedBack, int64(64))
		for _, order := range orders {
			assert.True(t, s.ok(s.Deduct(s.ctx, order)).Replayed)
		}
		require.NoError(t, s.Adjust(s.ctx, stock.Adjustment{ID: "more", SKU: "cake", Delta: 10}))
		s.feed()
		s.agree("cake", stock.Level{Available: 25, Sold: 81})
		assert.Len(t, s.db.all(stock.KindSold), 80)
		assert.EqualValues(t, 25, s.sellOut("cake"))
	}
}

func handsBackNothingDelivered(t *testing.T) {
	s := stage(t, redistest.Flush, stock.Config{Journal: true})
	var (
		delivered atomic.Bool
		looks     atomic.Int64
	)
	s.Store = s.instance(redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
		for _, cmd := range cmds {
			if len(cmd) == 5 && strings.HasSuffix(cmd[4], ":journal") && delivered.Load() {
				looks.Add(1)
			}
		}
		send()
		return nil
	}))
	require.ErrorIs(t, s.prepare()(), context.Canceled)
	s.sellCakes(1)
	delivered.Store(true)
	s.await("it has looked at the journal, and begun to look again", func() bool { return looks.Load() > 2 })
	s.scene.Strike(t)

	assert.True(t, s.restoreWith(s.Store))
	assert.EqualValues(t, 1, s.Stats().HandedBack)
	s.feed()
	s.agree("cake", stock.Level{Available: 87, Sold: 13})
}

// Other instances begin four orders and leave. The database is down, and Redis is wiped.
func handsBackBeginnings(t *testing.T) {
	s := stage(t, redistest.Flush, stock.Config{Journal: true})
	require.ErrorIs(t, s.prepare()(), context.Canceled)
	s.sellAndLeave(5)
	gone := s.newcomer()
	for _, id := range []string{"paid", "amended", "returned"} {
		s.ok(gone.Reserve(s.ctx, ledgerOrder("ada", id, "cake", 2)))
	}
	for _, units := range []int64{3, 4} {
		lines := []stock.Line{{SKU: "cake", Units: units}}
		s.ok(gone.Amend(s.ctx, stock.Amendment{ID: fmt.Sprint(units), Buyer: "ada", OrderID: "amended", Lines: lines}))
	}
	s.ok(gone.Confirm(s.ctx, "ada", "returned"))
	require.NoError(t, gone.Close())

	s.ok(s.Cancel(s.ctx, "buyer13", "1"))
	s.ok(s.Confirm(s.ctx, "ada", "paid"))
	s.ok(s.Confirm(s.ctx, "ada", "amended"))
	s.ok(s.Return(s.ctx, stock.Return{ID: "r", Buyer: "ada", OrderID: "returned", Lines: []stock.Line{{SKU: "cake", Units: 1}}, Restock: true}))
	s.scene.Strike(t)

	assert.True(t, s.restoreWith(s.Store))
	s.feed()
	s.agree("cake", stock.Level{Available: 81, Sold: 19})
	assert.EqualValues(t, 81, s.sellOut("cake"))
}

// An instance is cut off for longer than the roll waits, and comes back when a restore has read the events.
func handsBackLate(t *testing.T) {
	s := stage(t, redistest.Flush, stock.Config{Journal: true})
	require.ErrorIs(t, s.prepare()(), context.Canceled)
	var reachable atomic.Bool
	late := s.latecomer(&reachable)
	s.ok(late.Deduct(s.ctx, s.next("cake", 5)))
	s.scene.Strike(t)

	comeBack := sync.OnceFunc(func() {
		reachable.Store(true)
		for late.Stats().HandedBack == 0 && s.ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
	})
	assert.True(t, s.restoreWith(s.instance(redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
		if ledgerMentions(cmds, " 1 open ") && ledgerMentions(cmds, "UNLINK") {
			comeBack()
		}
		send()
		return nil
	}))))
	s.feed()
	s.agree("cake", stock.Level{Available: 83, Sold: 17})
}

// The release would restore without what was handed back.
func handsBackBesideTheRelease(t *testing.T) {
	program := released.Build(t, "testdata/bystander")
	s := stage(t, redistest.Flush, stock.Config{Journal: true})
	s.create("cake", 100)
	s.sellCakes(60)
	s.scene.Strike(t)
	s.await("the shard is closed", func() bool { return s.Stats().HandedBack > 0 })

	output, err := exec.CommandContext(s.ctx, program, s.srv.URL()).Output()
	require.NoError(t, err)
	assert.Equal(t, "restored=false created=false sold=false", string(output))
	assert.True(t, s.restoreWith(s.Store))
	assert.EqualValues(t, 40, s.sellOut("cake"))
}

// The replies to two holds are lost. One expires, and the other is cancelled.
func handsBackNoUnknownHold(t *testing.T) {
	s := stage(t, redistest.Flush, stock.Config{Journal: true})
	require.ErrorIs(t, s.prepare()(), context.Canceled)
	unlucky := s.instance(redistest.Tap(s.scene.Client(t), func(_ context.Context, cmds [][]string, send func()) error {
		send()
		if ledgerMentions(cmds, ":o:ada:") {
			return io.ErrUnexpectedEOF
		}
		return nil
	}))
	before, err := s.Level(s.ctx, "cake")
	require.NoError(t, err)
	for _, order := range []stock.Order{ledgerOrder("ada", "cancelled", "cake", 2), withHold(time.Millisecond, ledgerOrder("ada", "expired", "cake", 3))} {
		require.ErrorIs(t, errOf(unlucky.Reserve(s.ctx, order)), stock.ErrOutcomeUnknown)
	}
	require.NoError(t, unlucky.Close())
	s.ok(s.Cancel(s.ctx, "ada", "cancelled"))
	waitUntil(t, "the hold has expired", func() bool { return s.Stats().Expired == 1 })
	s.scene.Strike(t)

	assert.True(t, s.restoreWith(s.newcomer()))
	s.feed()
	s.agree("cake", before)
	assert.Equal(t, stock.Cancelled, s.ok(s.Lookup(s.ctx, "ada", "cancelled")).State)
}

// The replies to changes of the catalog are lost, and their instance leaves. Another repeats them.
func handsBackRepeats(t *testing.T) {
	s := stage(t, redistest.Flush, stock.Config{Journal: true})
	require.ErrorIs(t, s.prepare()(), context.Canceled)
	s.create("pie", 1)
	require.NoError(t, s.Adjust(s.ctx, stock.Adjustment{ID: "first", SKU: "pie", Delta: 1})) // Redis then has the scripts
	require.NoError(t, errOf(s.Count(s.ctx, stock.Count{ID: "first", SKU: "pie", OnHand: 5})))
	changes := func(store *stock.Store) []error {
		return []error{
			store.Create(s.ctx, stock.Item{SKU: "bun", Units: 7}),
			store.Create(s.ctx, stock.Item{SKU: "bun1", Units: 1}, stock.Item{SKU: "bun2", Units: 2}),
			store.Adjust(s.ctx, stock.Adjustment{ID: "dropped", SKU: "cake", Delta: -50}),
			errOf(store.Count(s.ctx, stock.Count{ID: "shelf", SKU: "pie", OnHand: 3})),
		}
	}
	unlucky := s.instance(redistest.Tap(s.scene.Client(t), func(_ context.Context, cmds [][]string, send func()) error {
		send()
		counted := ledgerMentions(cmds, ":n:pie:") && ledgerMentions(cmds, " pause=")
		if counted || ledgerMentions(cmds, ":b:bun") || ledgerMentions(cmds, ":a:cake:") {
			return io.ErrUnexpectedEOF
		}
		return nil
	}))
	for _, err := range changes(unlucky) {
		require.ErrorIs(t, err, stock.ErrOutcomeUnknown)
	}
	require.NoError(t, unlucky.Close())
	require.NoError(t, errors.Join(changes(s.Store)...))
	s.scene.Strike(t)

	assert.True(t, s.restoreWith(s.Store))
	s.feed()
	s.agree("cake", stock.Level{Available: 38, Sold: 12})
	for sku, units := range map[string]int64{"bun": 7, "bun1": 1, "bun2": 2, "pie": 3} {
		s.agree(sku, stock.Level{Available: units})
	}
}

// An order whose reply is lost counts against its buyer's limit for as long as Redis has
// it, and no longer. So a refusal can rest on an order of which no trace is left.
func handsBackNoUnknownOrder(t *testing.T) {
	s := stage(t, redistest.CutOffReplica, stock.Config{Journal: true})
	require.NoError(t, s.Create(s.ctx, stock.Item{SKU: "cake", Units: 10, PerBuyer: 3}))
	unlucky := s.instance(redistest.Tap(s.scene.Client(t), func(_ context.Context, cmds [][]string, send func()) error {
		send()
		if ledgerMentions(cmds, ":o:ada:") {
			return io.ErrUnexpectedEOF
		}
		return nil
	}))
	s.scene.Mark(t)
	s.ok(s.Deduct(s.ctx, ledgerOrder("ada", "first", "cake", 1)))
	require.ErrorIs(t, errOf(unlucky.Deduct(s.ctx, ledgerOrder("ada", "unseen", "cake", 2))), stock.ErrOutcomeUnknown)
	require.ErrorIs(t, s.buy(s.Store, ledgerOrder("ada", "third", "cake", 2)), stock.ErrBuyerLimit)
	s.scene.Strike(t)

	assert.True(t, s.restoreWith(s.newcomer()))
	require.NoError(t, s.buy(s.Store, ledgerOrder("ada", "third", "cake", 2)))
	require.ErrorIs(t, s.buy(s.Store, ledgerOrder("ada", "unseen", "cake", 2)), stock.ErrBuyerLimit)
	s.feed()
	s.agree("cake", stock.Level{Available: 7, Sold: 3})
}

// The instance that amended a hold has gone. The hold's expiry gives back the amended lines.
func handsBackAmendmentsOfAnExpiredHold(t *testing.T) {
	s := stage(t, redistest.Flush, stock.Config{Journal: true})
	require.ErrorIs(t, s.prepare()(), context.Canceled)
	s.ok(s.Reserve(s.ctx, withHold(time.Hour, ledgerOrder("ada", "1", "cake", 2))))
	gone := s.newcomer()
	s.ok(gone.Amend(s.ctx, stock.Amendment{ID: "more", Buyer: "ada", OrderID: "1", Lines: []stock.Line{{SKU: "cake", Units: 5}}}))
	require.NoError(t, gone.Close())

	const deadline = 2 // its place in the order
	s.edit(s.keys(":o:ada:1")[0], map[int]int64{deadline: -time.Hour.Milliseconds()})
	s.do("ZADD", s.keys(":holds")[0], "1", "ada:1")
	s.await("the hold has expired", func() bool { return s.Stats().Expired == 1 })
	s.scene.Strike(t)

	assert.True(t, s.restoreWith(s.Store))
	s.feed()
	s.agree("cake", stock.Level{Available: 88, Sold: 12})
}
