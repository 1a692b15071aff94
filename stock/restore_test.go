package stock_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

// A restore waits three seconds, so all of these run side by side.
func TestRestore(t *testing.T) {
	t.Parallel()
	on := func(kind redistest.Kind, scenarios map[string]func(*testing.T, *ledgerShop)) func(*testing.T) {
		return func(t *testing.T) {
			srv, tests := redistest.Start(t, kind), map[string]func(*testing.T){}
			for name, scenario := range scenarios {
				tests[name] = func(t *testing.T) { scenario(t, ledgerOpen(t, srv, stock.Config{})) }
			}
			ledgerTogether(t, tests)
		}
	}
	ledgerTogether(t, map[string]func(*testing.T){
		"miniredis": on(redistest.Mini, map[string]func(*testing.T, *ledgerShop){"FLUSHALL": ledgerRestoresEverything}),
		"own":       on(redistest.Single, map[string]func(*testing.T, *ledgerShop){"FLUSHALL": ledgerRestoresEverything}),
		"server": on(redistest.Single, map[string]func(*testing.T, *ledgerShop){
			"instances that start after the wipe": ledgerStartsAfterTheWipe,
			"Create before Restore":               ledgerCreatesTooEarly,
			"a handler that commits late":         ledgerCommitsLate,
			"a shortfall and back-orders":         ledgerRestoresAShortfall,
			"a removed consumer":                  ledgerKeepsAConsumerRemoved,
			"a sale without its Create":           ledgerLosesACreate,
			"a hold that was booked twice":        ledgerBooksAHoldTwice,
			"a hold of a deleted SKU":             ledgerKeepsAHoldOfADeletedSKU,
			"an overtaken restore":                ledgerOvertakesARestore,
			"cut at the claim":                    ledgerCutsARestore(" restoring ", 2),
			"cut at the purge":                    ledgerCutsARestore("}:*", 1),
			"cut at the shares":                   ledgerCutsARestore("ZADD", 2),
			"cut with one shard open":             ledgerCutsARestore(" 1 open ", 2),
			"cut with two shards open":            ledgerCutsARestore(" 1 open ", 3),
		}),
		"cluster": on(redistest.Cluster, map[string]func(*testing.T, *ledgerShop){
			"primary 0 in mid-sale":     ledgerWipesInMidSale(0),
			"primary 1 in mid-sale":     ledgerWipesInMidSale(1),
			"primary 2 in mid-sale":     ledgerWipesInMidSale(2),
			"two wipes in a row":        ledgerWipesInMidSale(0, 1),
			"a late credit":             ledgerCreditsLate,
			"an owner that is ahead":    ledgerLosesAnOwnersEvents,
			"instances after full wipe": ledgerStartsAfterTheWipe,
		}),
	})
}

// ledgerNameOn returns a SKU or a buyer that belongs to one of three shards. On
// a Cluster that is the number of its primary too.
func ledgerNameOn(shard int) string {
	for i := 0; ; i++ {
		if name := fmt.Sprint("n", i); xxhash.Sum64String(name)%3 == uint64(shard) {
			return name
		}
	}
}

func (s *ledgerShop) restore() {
	s.t.Helper()
	restored, err := s.Restore(s.ctx, s.db.records)
	require.NoError(s.t, err)
	require.True(s.t, restored)
}

// prepare relays a sale of 12 of 100 cakes.
func (s *ledgerShop) prepare() (stopRelay func() error) {
	s.create("cake", 100)
	s.sellCakes(12)
	stopRelay = s.feed()
	s.agree("cake", stock.Level{Available: 88, Sold: 12})
	return stopRelay
}

// finish checks that what prepare sold stays sold, and that just the rest sells.
func (s *ledgerShop) finish() {
	s.t.Helper()
	assert.True(s.t, s.ok(s.Deduct(s.ctx, ledgerOrder("buyer1", "1", "cake", 1))).Replayed)
	assert.EqualValues(s.t, 88, s.sellOut("cake"))
	s.agree("cake", stock.Level{Sold: 100})
}

func ledgerRestoresEverything(t *testing.T, s *ledgerShop) {
	rules := stock.Rules{PerBuyer: 5, Closes: time.UnixMilli(time.Now().Add(time.Hour).UnixMilli())}
	s.create("cake", 7)
	s.ok(s.Deduct(s.ctx, ledgerOrder("ada", "of the deleted", "cake", 2)))
	require.NoError(t, s.Delete(s.ctx, "cake"))
	require.NoError(t, s.Recreate(s.ctx, stock.Item{SKU: "cake", Units: 40}))
	s.create("gone", 7)
	require.NoError(t, s.Delete(s.ctx, "gone"))
	require.NoError(t, s.SetRules(s.ctx, "cake", rules))
	adjustment := stock.Adjustment{ID: "more", SKU: "cake", Delta: 10}
	require.NoError(t, s.Adjust(s.ctx, adjustment))
	sold, held := ledgerOrder("ada", "sold", "cake", 4), ledgerOrder("bob", "held", "cake", 3)
	s.ok(s.Deduct(s.ctx, sold))
	back := stock.Return{ID: "r", Buyer: "ada", OrderID: "sold", Lines: []stock.Line{{SKU: "cake", Units: 1}}, Restock: true}
	s.ok(s.Return(s.ctx, back))
	s.ok(s.Reserve(s.ctx, held))
	extended := s.ok(s.Extend(s.ctx, "bob", "held", time.Hour))
	require.ErrorIs(t, errOf(s.Cancel(s.ctx, "eve", "early")), stock.ErrUnknownOrder)
	brief := s.next("cake", 1)
	brief.HoldTTL = 3 * time.Second // it is for the restored shard to expire
	s.ok(s.Reserve(s.ctx, brief))
	stop := s.feed()
	require.Empty(t, s.reconcile())
	restored, err := s.Restore(s.ctx, s.db.records)
	require.NoError(t, err)
	require.False(t, restored, "nothing was lost")
	require.ErrorIs(t, stop(), context.Canceled)
	s.ok(s.Deduct(s.ctx, ledgerOrder("cy", "not relayed", "cake", 5)))

	s.srv.OnEach(t, "FLUSHALL")
	_, err = s.Deduct(s.ctx, sold)
	require.ErrorIs(t, err, stock.ErrLost)
	require.ErrorIs(t, s.Create(s.ctx, stock.Item{SKU: "cake", Units: 40}), stock.ErrLost)
	s.await("Stats tells of the loss", func() bool { return s.Stats().LostShards == 3 })
	s.restore()
	s.feed()
	s.await("the brief hold expires", func() bool { return len(s.db.all(stock.KindExpired)) == 1 })
	s.await("Stats tells of the restore", func() bool { return s.Stats().LostShards == 0 })

	s.create("cake", 40)
	require.NoError(t, s.Adjust(s.ctx, adjustment))
	assert.True(t, s.ok(s.Deduct(s.ctx, sold)).Replayed)
	assert.True(t, s.ok(s.Return(s.ctx, back)).Replayed)
	assert.Equal(t, extended, s.ok(s.Lookup(s.ctx, "bob", "held")))
	s.ok(s.Cancel(s.ctx, "ada", "of the deleted"))
	s.agree("cake", stock.Level{Available: 39, Held: 3, Sold: 8})
	s.ok(s.Cancel(s.ctx, "cy", "not relayed"))
	s.agree("cake", stock.Level{Available: 44, Held: 3, Sold: 3})
	for order, want := range map[*stock.Order]error{
		new(ledgerOrder("ada", "more", "cake", 3)):  stock.ErrBuyerLimit,
		new(ledgerOrder("bob", "more", "cake", 3)):  stock.ErrBuyerLimit,
		new(ledgerOrder("ada", "rest", "cake", 2)):  nil,
		new(ledgerOrder("eve", "early", "cake", 1)): stock.ErrCancelled,
		new(ledgerOrder("eve", "gone", "gone", 1)):  stock.ErrUnknownSKU,
	} {
		_, err := s.Deduct(s.ctx, *order)
		require.ErrorIs(t, err, want, order)
	}
	got, err := s.Rules(s.ctx, "cake")
	require.NoError(t, err)
	assert.Equal(t, rules, got)

	s.ok(s.Confirm(s.ctx, "bob", "held"))
	require.NoError(t, s.SetRules(s.ctx, "cake", stock.Rules{}))
	assert.EqualValues(t, 42, s.sellOut("cake"))
	s.agree("cake", stock.Level{Sold: 50})
}

func ledgerStartsAfterTheWipe(t *testing.T, s *ledgerShop) {
	s.prepare()
	s.wipe()
	var (
		starting sync.WaitGroup
		restores atomic.Int64
	)
	for range 3 {
		store := s.instance(s.client)
		starting.Go(func() {
			restored, err := store.Restore(s.ctx, s.db.records)
			if assert.NoError(t, err) && restored {
				restores.Add(1)
			}
			assert.NoError(t, store.Create(s.ctx, stock.Item{SKU: "cake", Units: 100}))
		})
	}
	starting.Wait()
	assert.Positive(t, restores.Load())
	s.finish()
}

func ledgerCreatesTooEarly(t *testing.T, s *ledgerShop) {
	s.prepare()
	s.wipe()
	hasty := s.instance(s.client)
	require.NoError(t, hasty.Create(s.ctx, stock.Item{SKU: "cake", Units: 100}))
	_, err := s.Deduct(s.ctx, s.next("cake", 1))
	require.ErrorIs(t, err, stock.ErrLost)
	for _, store := range []*stock.Store{s.Store, hasty} {
		_, err = store.Restore(s.ctx, s.db.records)
		require.ErrorContains(t, err, "a new store was created")
	}

	require.NoError(t, hasty.Close())
	s.wipe()
	_, err = s.Restore(s.ctx, func(yield func(string, error) bool) {
		for _, e := range slices.Backward(s.db.all()) {
			if !yield(e.Record, nil) {
				return
			}
		}
	})
	require.ErrorContains(t, err, "out of order")
	s.restore()
	s.finish()
}

// The handler has a sale in hand at the wipe, and commits it at the last moment.
func ledgerCommitsLate(t *testing.T, s *ledgerShop) {
	require.ErrorIs(t, s.prepare()(), context.Canceled)
	s.sellCakes(1)
	entered, claimed := make(chan struct{}), make(chan struct{})
	committed := make(chan error, 1)
	first := true
	stop := s.relay(s.Store, "db", func(ctx context.Context, events []stock.Event) error {
		if !first {
			return errLedgerDown
		}
		first = false
		close(entered)
		select {
		case <-claimed:
			time.Sleep(200 * time.Millisecond)
		case <-ctx.Done():
		}
		committed <- s.db.record(ctx, events)
		return nil
	})
	<-entered
	s.wipe()
	close(claimed)
	s.restore()
	want := stock.Level{Available: 87, Sold: 13}
	if <-committed != nil { // its ctx had ended, so the sale was not relayed
		want = stock.Level{Available: 88, Sold: 12}
	}
	require.ErrorIs(t, stop(), context.Canceled)
	s.feed()
	s.agree("cake", want)
}

func ledgerKeepsAConsumerRemoved(t *testing.T, s *ledgerShop) {
	for _, name := range []string{"mail", "retired"} {
		require.NoError(t, s.AddConsumer(s.ctx, name))
	}
	require.NoError(t, s.instance(s.client).RemoveConsumer(s.ctx, "retired"))
	s.prepare()
	s.wipe()
	s.restore()
	s.finish()
	consumers, err := s.Consumers(s.ctx)
	require.NoError(t, err)
	var names []string
	for _, c := range consumers {
		names = append(names, c.Name)
	}
	assert.Equal(t, []string{"db", "mail"}, names)
}

// A restore stalls before its writes, and goes on after another has finished.
func ledgerOvertakesARestore(t *testing.T, s *ledgerShop) {
	s.prepare()
	s.wipe()
	stalled, wake := make(chan struct{}), make(chan struct{})
	stall, release := sync.OnceFunc(func() { close(stalled) }), sync.OnceFunc(func() { close(wake) })
	defer release()
	slow := s.instance(redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
		if ledgerMentions(cmds, "ZADD") {
			stall()
			<-wake
		}
		send()
		return nil
	}))
	ended := make(chan error, 1)
	go func() { _, err := slow.Restore(s.ctx, s.db.records); ended <- err }()
	<-stalled
	s.do("DEL", "stock:"+s.cfg.Name+":restore")
	s.restore()
	s.finish()
	release()
	require.NoError(t, <-ended)
	require.NoError(t, slow.Close())
	s.agree("cake", stock.Level{Sold: 100})
}

// ledgerCutsARestore fails the nth call that mentions a text, and all such later ones.
func ledgerCutsARestore(text string, nth int64) func(*testing.T, *ledgerShop) {
	return func(t *testing.T, s *ledgerShop) {
		s.prepare()
		s.wipe()
		var seen atomic.Int64
		doomed := s.instance(redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
			if ledgerMentions(cmds, text) && seen.Add(1) >= nth {
				return errLedgerDown
			}
			send()
			return nil
		}))
		_, err := doomed.Restore(s.ctx, s.db.records)
		require.ErrorIs(t, err, stock.ErrUnavailable)
		require.NoError(t, doomed.Close())
		s.restore()
		s.finish()
	}
}

// ledgerWipesInMidSale has one SKU from each primary, so a wipe takes one's owner
// and not the others'. One of the three primaries has the meta key.
func ledgerWipesInMidSale(primaries ...int) func(*testing.T, *ledgerShop) {
	return func(t *testing.T, s *ledgerShop) {
		const units = 30_000
		// Without their credits, the units of Create stay in transit.
		forgetful := s.instance(redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
			if ledgerMentions(cmds, "credit ") {
				return errLedgerDown
			}
			send()
			return nil
		}))
		skus := []string{ledgerNameOn(0), ledgerNameOn(1), ledgerNameOn(2)}
		for _, sku := range skus {
			require.NoError(t, forgetful.Create(s.ctx, stock.Item{SKU: sku, Units: units}, stock.Item{SKU: sku + "-idle", Units: units}))
		}
		require.NoError(t, forgetful.Close())
		s.feed()
		require.Empty(t, s.reconcile())
		stop := s.crowd(func() {
			time.Sleep(20 * time.Millisecond)
			_, err := s.Deduct(s.ctx, s.next(skus[s.serial.Load()%3], 7))
			assert.True(t, err == nil || errors.Is(err, stock.ErrLost) || errors.Is(err, stock.ErrInsufficient), err)
		})
		for _, primary := range primaries {
			relayed := len(s.db.all())
			s.await("sales are relayed", func() bool { return len(s.db.all()) > relayed+20 })
			s.wipe(primary)
			accepted := s.Stats().Accepted
			s.await("the survivors sell", func() bool { return s.Stats().Accepted > accepted+5 })
			restored, err := s.instance(s.client).Restore(s.ctx, s.db.records)
			require.NoError(t, err)
			require.True(t, restored)
		}
		stop()

		require.Empty(t, s.reconcile())
		for _, e := range s.db.all(stock.KindSold) {
			require.True(t, s.ok(s.Deduct(s.ctx, stock.Order{ID: e.OrderID, Buyer: e.Buyer, Lines: e.Lines})).Replayed)
		}
		for _, sku := range skus {
			s.sellOut(sku)
			s.agree(sku, stock.Level{Sold: units})
			assert.EqualValues(t, units, s.sellOut(sku+"-idle"))
		}
	}
}

// Credits from an owner arrive after it was wiped and its units were counted anew.
func ledgerCreditsLate(t *testing.T, s *ledgerShop) {
	sku, sent, wake := ledgerNameOn(0), make(chan struct{}, 8), make(chan struct{})
	release := sync.OnceFunc(func() { close(wake) })
	defer release()
	slow := s.instance(redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
		if ledgerMentions(cmds, "credit ") {
			sent <- struct{}{}
			<-wake
		}
		send()
		return nil
	}))
	s.create(sku, 90)
	sold := startDeduct(s.ctx, slow, ledgerOrder(ledgerNameOn(1), "1", sku, 30))
	<-sent
	s.feed()
	require.Empty(t, s.reconcile())
	s.wipe(0)
	s.restore()
	release()
	require.NoError(t, receive(t, sold).err)
	assert.EqualValues(t, 60, s.sellOut(sku))
	s.agree(sku, stock.Level{Sold: 90})
}

// The owner had not relayed a Create, an Adjust and new rules, of which the survivors know.
func ledgerLosesAnOwnersEvents(t *testing.T, s *ledgerShop) {
	sku := ledgerNameOn(0)
	s.create(sku, 30)
	require.NoError(t, s.Adjust(s.ctx, stock.Adjustment{ID: "more", SKU: sku, Delta: 300}))
	require.NoError(t, s.SetRules(s.ctx, sku, stock.Rules{PerBuyer: 50}))
	s.ok(s.Deduct(s.ctx, ledgerOrder(ledgerNameOn(1), "1", sku, 4)))
	s.wipe(0)
	s.restore()
	_, err := s.Deduct(s.ctx, ledgerOrder(ledgerNameOn(2), "1", sku, 27))
	require.ErrorIs(t, err, stock.ErrInsufficient, "a survivor kept units of the Adjust that was undone")
	s.feed()
	s.agree(sku, stock.Level{Available: 26, Sold: 4})
	_, err = s.Deduct(s.ctx, s.next(sku, 51))
	require.ErrorIs(t, err, stock.ErrBuyerLimit)
	require.NoError(t, s.SetRules(s.ctx, sku, stock.Rules{}))
	assert.EqualValues(t, 26, s.sellOut(sku))
}

// Every shard is lost, and the database has a sale from one but not the Create from another.
func ledgerLosesACreate(t *testing.T, s *ledgerShop) {
	sku := ledgerNameOn(0)
	s.create(sku, 30)
	s.ok(s.Deduct(s.ctx, ledgerOrder(ledgerNameOn(1), "1", sku, 4)))
	stop := s.relay(s.Store, "db", func(ctx context.Context, events []stock.Event) error {
		if events[0].Shard == 0 {
			return errLedgerDown
		}
		return s.db.record(ctx, events)
	})
	s.await("the sale is relayed", func() bool { return len(s.db.all()) == 1 })
	require.ErrorIs(t, stop(), context.Canceled)
	s.wipe()
	s.restore()
	s.create(sku, 30)
	s.feed()
	assert.Empty(t, s.reconcile())
	assert.EqualValues(t, 26, s.sellOut(sku))
	s.agree(sku, stock.Level{Sold: 30})
}

// relayAll lets the database catch up, and stops the relay again.
func (s *ledgerShop) relayAll(kind stock.Kind, events int) {
	stop := s.feed()
	s.await("the events are relayed", func() bool { return len(s.db.all(kind)) == events })
	s.reconcile()
	require.ErrorIs(s.t, stop(), context.Canceled)
}

// forgetHold has a hold reach the database, and then sets Redis back, as a failover can.
func (s *ledgerShop) forgetHold(order stock.Order) {
	require.ErrorIs(s.t, s.prepare()(), context.Canceled)
	replica := map[string]string{}
	for _, key := range s.keys("") {
		dump := s.do("DUMP", key)
		replica[key], _ = dump.ToString()
	}
	maps.DeleteFunc(replica, func(key, _ string) bool { return strings.HasSuffix(key, ":roll") })
	s.ok(s.Reserve(s.ctx, order))
	s.relayAll(stock.KindHeld, 1)
	s.wipe()
	for key, dump := range replica {
		s.do("RESTORE", key, "0", dump, "REPLACE")
	}
}

// The buyer's retry makes a forgotten hold again.
func ledgerBooksAHoldTwice(t *testing.T, s *ledgerShop) {
	order := ledgerOrder("ada", "twice", "cake", 2)
	s.forgetHold(order)
	require.False(t, s.ok(s.Reserve(s.ctx, order)).Replayed)
	s.relayAll(stock.KindHeld, 2)

	s.wipe()
	s.restore()
	s.ok(s.Confirm(s.ctx, "ada", "twice"))
	level, err := s.Level(s.ctx, "cake")
	require.NoError(t, err)
	assert.Equal(t, stock.Level{Available: 86, Sold: 14}, level, "units that no order holds would keep Settle waiting for good")
}

// A forgotten hold is still open in the database when its SKU is deleted and created again.
func ledgerKeepsAHoldOfADeletedSKU(t *testing.T, s *ledgerShop) {
	s.forgetHold(ledgerOrder("ada", "forgotten", "cake", 2))
	require.NoError(t, s.Delete(s.ctx, "cake"))
	require.NoError(t, s.Recreate(s.ctx, stock.Item{SKU: "cake", Units: 10}))
	s.relayAll(stock.KindCreated, 2)

	s.wipe()
	s.restore()
	level, err := s.Level(s.ctx, "cake")
	require.NoError(t, err)
	assert.Equal(t, stock.Level{Available: 10}, level)
}
