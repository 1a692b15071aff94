package deployment

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock"
)

// ledger is the journal's database, in memory.
type ledger struct {
	mu     sync.Mutex
	events map[string]stock.Event
}

func (l *ledger) take(_ context.Context, events []stock.Event) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range events {
		l.events[e.ID] = e
	}
	return nil
}

func (l *ledger) sorted() []stock.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedFunc(maps.Values(l.events), func(a, b stock.Event) int { return cmp.Compare(a.Position, b.Position) })
}

// totals counts one bun too many on shard 0, for Reconcile to find.
func (l *ledger) totals(_ context.Context, shard int, position int64, _ []string) (map[string]stock.Level, error) {
	totals := map[string]stock.Level{}
	if shard == 0 {
		totals["bun"] = stock.Level{Available: 1}
	}
	for _, e := range l.sorted() {
		for _, c := range e.Changes {
			if t := totals[c.SKU]; e.Shard == shard && e.Position <= position {
				totals[c.SKU] = stock.Level{Available: t.Available + c.Available, Held: t.Held + c.Held, Sold: t.Sold + c.Sold}
			}
		}
	}
	return totals, nil
}

func (l *ledger) records(yield func(string, error) bool) {
	for _, e := range l.sorted() {
		if !yield(e.Record, nil) {
			return
		}
	}
}

func order(id, sku string, units int64) stock.Order {
	return stock.Order{ID: id, Buyer: "ann", Lines: []stock.Line{{SKU: sku, Units: units}}}
}

func useStock(s site) running {
	ctx, cancel := context.WithTimeout(s.Context(), 4*patience)
	s.Cleanup(cancel)
	store, err := stock.New(s.client, stock.Config{
		Name: name, Shards: 3, Journal: true, MinReplicas: s.minReplicas, MeterProvider: s.meters, RedisTimeout: patience,
	})
	s.ok(err)
	s.closeLater(store.Close)
	s.ok(store.Create(ctx, stock.Item{SKU: "bun", Units: 90, PerBuyer: 80, OrdersPerSecond: 1000}, stock.Item{SKU: "tart", Units: 9}))
	s.ok(store.AddConsumer(ctx, "books"))
	s.ok(store.AddConsumer(ctx, "retired"))
	s.ok(store.RemoveConsumer(ctx, "retired"))
	sell(ctx, s, store)
	move(ctx, s, store)
	keepBooks(ctx, s, store)
	forget(ctx, s)

	return running{close: store.Close, figures: func() map[string]float64 {
		n := store.Stats()
		return map[string]float64{
			"orders{outcome=accepted}": float64(n.Accepted), "orders{outcome=replayed}": float64(n.Replayed),
			"orders{outcome=refused}": float64(n.Refused), "orders{outcome=unknown}": float64(n.Unknown),
			"orders{outcome=failed}":          float64(n.Failed),
			"order_changes{change=amended}":   float64(n.Amended),
			"order_changes{change=confirmed}": float64(n.Confirmed), "order_changes{change=cancelled}": float64(n.Cancelled),
			"order_changes{change=expired}": float64(n.Expired), "order_changes{change=returned}": float64(n.Returned),
			"merged_orders": float64(n.Merged), "batches": float64(n.Batches), "fetches": float64(n.Fetches),
			"events{result=relayed}": float64(n.Relayed), "events{result=dead_letter}": float64(n.DeadLettered),
			"relay_errors": float64(n.RelayErrors), "backlog": float64(n.Backlog),
			"reconciliations": float64(n.Reconciliations), "differences": float64(n.Differences),
			"shards": float64(n.Shards), "lost_shards": float64(n.LostShards), "handed_back": float64(n.HandedBack),
			"lost_writes": float64(n.LostWrites), "roll_calls": float64(n.RollCalls), "replica_timeouts": float64(n.ReplicaTimeouts),
		}
	}}
}

// sell takes orders to each of their ends.
func sell(ctx context.Context, s site, store *stock.Store) {
	s.got(store.Reserve(ctx, order("cancelled", "bun", 1)))
	s.got(store.Cancel(ctx, "ann", "cancelled"))
	_, err := store.Cancel(ctx, "ann", "never sent")
	require.ErrorIs(s, err, stock.ErrUnknownOrder)
	for range 3 {
		s.got(store.Deduct(ctx, order("more than a shard has", "bun", 70)))
	}
	_, err = store.Deduct(ctx, order("too many", "tart", 10))
	require.ErrorIs(s, err, stock.ErrInsufficient)
	s.got(store.Reserve(ctx, order("paid", "bun", 2)))
	s.got(store.Amend(ctx, stock.Amendment{ID: "a", Buyer: "ann", OrderID: "paid", Lines: []stock.Line{{SKU: "bun", Units: 3}}}))
	s.got(store.Amend(ctx, stock.Amendment{ID: "b", Buyer: "ann", OrderID: "paid", Lines: []stock.Line{{SKU: "bun", Units: 2}}}))
	s.got(store.Extend(ctx, "ann", "paid", time.Hour))
	s.got(store.Confirm(ctx, "ann", "paid"))
	s.got(store.Lookup(ctx, "ann", "paid"))
	s.got(store.Return(ctx, stock.Return{ID: "r", Buyer: "ann", OrderID: "paid", Lines: []stock.Line{{SKU: "bun", Units: 1}}, Restock: true}))
	s.got(store.Reserve(ctx, order("open", "bun", 1)))
	brief := order("expired", "tart", 1)
	brief.HoldTTL = 100 * time.Millisecond
	s.got(store.Reserve(ctx, brief))
	s.await("the sweep", func() bool { return store.Stats().Expired == 1 })

	s.ok(store.Adjust(ctx, stock.Adjustment{ID: "more", SKU: "tart", Delta: 5}))
	s.ok(store.Adjust(ctx, stock.Adjustment{ID: "fewer", SKU: "tart", Delta: -12}))
	s.got(store.Count(ctx, stock.Count{ID: "shelf", SKU: "tart", OnHand: 1}))
	s.ok(store.SetBackorderLimit(ctx, "tart", 1))
	s.got(store.Deduct(ctx, order("back-ordered", "tart", 2)))
	s.got(store.Cancel(ctx, "ann", "back-ordered"))
	for hold, err := range store.Holds(ctx, "bun") {
		s.got(hold, err)
	}
	s.ok(store.SetRules(ctx, "tart", stock.Rules{PerBuyer: 1}))
	s.got(store.Rules(ctx, "tart"))
	s.ok(store.CloseSale(ctx, "tart"))
	s.got(store.Levels(ctx, []string{"bun", "tart"}))
	for sku, err := range store.SKUs(ctx) {
		s.got(sku, err)
	}
}

// move sends a unit to another store, and sends it again.
func move(ctx context.Context, s site, store *stock.Store) {
	other, err := stock.New(s.client, stock.Config{Name: "depot", RedisTimeout: patience})
	s.ok(err)
	s.closeLater(other.Close)
	s.ok(other.CreateAbsent(ctx, stock.Item{SKU: "bun"}))
	for range 2 {
		s.ok(store.Move(ctx, other, stock.Move{ID: "van", SKU: "bun", Units: 1}))
	}
	s.got(store.InTransit(ctx))
	s.ok(other.Close())
	s.ok(stock.Remove(ctx, s.client, stock.Config{Name: "depot", RedisTimeout: patience}, stock.RemoveOptions{}))
}

// keepBooks relays the journal, and uses it to settle, repair and restore.
func keepBooks(ctx context.Context, s site, store *stock.Store) {
	books := &ledger{events: map[string]stock.Event{}}
	relayCtx, stop := context.WithCancel(ctx)
	var relay sync.WaitGroup
	defer relay.Wait()
	defer stop()
	relay.Go(func() {
		_ = store.Relay(relayCtx, "books", func(ctx context.Context, events []stock.Event) error {
			if i := slices.IndexFunc(events, func(e stock.Event) bool { return e.Kind == stock.KindReturned }); i >= 0 {
				return stock.BadEvent(events[i], errors.New("no table for returns"))
			}
			return books.take(ctx, events)
		})
	})
	s.got(store.Settle(ctx, "tart", time.Millisecond))
	s.await("the settled SKU to go", func() bool {
		_, err := store.Level(ctx, "tart")
		return errors.Is(err, stock.ErrUnknownSKU)
	})
	s.ok(store.Delete(ctx, "tart"))
	for letter, err := range store.DeadLetters(ctx, "books") {
		s.got(letter, err)
	}
	replayed, err := store.ReplayDeadLetters(ctx, "books", books.take)
	s.ok(err)
	require.Equal(s, 1, replayed)

	differences, err := store.Reconcile(ctx, stock.Books{Consumer: "books", Totals: books.totals}, "bun")
	s.ok(err)
	require.Len(s, differences, 1)
	s.ok(store.Repair(ctx, differences[0]))
	s.await("the relay", func() bool {
		consumers, err := store.Consumers(ctx)
		s.ok(err)
		return consumers[0].Lag == 0
	})
	stop()
	relay.Wait()

	// One shard goes, the one with the open hold, so that the others must be fenced.
	keys := s.srv.Keys(s, "stock:")
	shard, _, _ := strings.Cut(keys[slices.IndexFunc(keys, func(key string) bool { return strings.HasSuffix(key, ":holds") })], "}")
	s.lose(shard + "}")
	restored, err := store.Restore(ctx, books.records)
	s.ok(err)
	require.True(s, restored)
	s.got(store.Confirm(ctx, "ann", "open"))
}

// forget waits for a second store to drop an order that is past Retention. It then
// takes that store through a migration, a restart, a wipe and its removal.
func forget(ctx context.Context, s site) {
	store, err := stock.New(s.client, stock.Config{Name: "brief", Shards: 1, Journal: true, Retention: time.Second, RedisTimeout: patience})
	s.ok(err)
	s.closeLater(store.Close)
	s.ok(store.Create(ctx, stock.Item{SKU: "bun", Units: 1}))
	s.got(store.Deduct(ctx, order("sold", "bun", 1)))
	s.ok(store.Adjust(ctx, stock.Adjustment{ID: "more", SKU: "bun", Delta: 1}))
	s.await("the order and the request to be forgotten", func() bool {
		_, err := store.Lookup(ctx, "ann", "sold")
		return errors.Is(err, stock.ErrUnknownOrder) && keyOfBrief(s, ":more") == ""
	})
	migrate(ctx, s)

	for _, key := range s.srv.Keys(s, "stock:brief:") {
		if strings.HasSuffix(key, ":roll") { // it looks as if Redis had restarted
			s.ok(s.admin.Do(ctx, s.admin.B().Hset().Key(key).FieldValue().FieldValue("run", "earlier").Build()).Error())
		}
	}
	s.await("the doubt", func() bool { return keyOfBrief(s, ":doubts") != "" })

	s.got(store.Deduct(ctx, order("lost", "bun", 1)))
	s.lose("stock:brief:")
	s.await("the roll call", func() bool { return store.Stats().LostWrites > 0 && store.Reopen(ctx) == nil })
	s.ok(store.Close())
	s.ok(stock.Remove(ctx, s.client, stock.Config{Name: "brief", RedisTimeout: patience}, stock.RemoveOptions{Force: true}))
}

func keyOfBrief(s site, suffix string) string {
	for _, key := range s.srv.Keys(s, "stock:brief:") {
		if strings.HasSuffix(key, suffix) {
			return key
		}
	}
	return ""
}

// migrate marks the shard as the release's, and waits for the sweeper to take it over.
func migrate(ctx context.Context, s site) {
	key := keyOfBrief(s, ":shard")
	s.ok(s.admin.Do(ctx, s.admin.B().Setrange().Key(key).Offset(0).Value("v1").Build()).Error())
	s.await("the migration", func() bool {
		state, _ := s.admin.Do(ctx, s.admin.B().Get().Key(key).Build()).ToString()
		return strings.HasPrefix(state, "v2 ")
	})
}
