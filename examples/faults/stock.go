package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/stock"
)

// One short sale follows another, each of a SKU of its own that sells out.
const (
	// Key is the SKU, Who the buyer, ID the order and N its units. Result is the order's
	// state, or else the error. M is 1 if the Receipt said Replayed.
	stockPlace = "stock.place" // Deduct or Reserve
	stockEnd   = "stock.end"   // Confirm or Cancel
	stockFinal = "stock.final" // the audit's Lookup
	// stockBooked is an event's first arrival in the database, and starts at its At.
	// Result is its kind, N its position, M its shard, and Items its changes.
	stockBooked  = "stock.booked"
	stockLevel   = "stock.level" // the audit's, in Items
	stockRestore = "stock.restore"

	saleEvery = 2 * time.Second
	saleUnits = 40
	perBuyer  = 3
	buyers    = 24
	holdTTL   = 400 * time.Millisecond

	held, sold, cancelled, expired = string(stock.Held), string(stock.Sold), string(stock.Cancelled), string(stock.Expired)

	available, insufficient, overLimit, noOrder = "available", "insufficient", "over the limit", "no such order"

	// barred is what Cancel did to an order that it did not know, and what that order is then told.
	barred = "barred"
)

var errBarred = errors.New(barred)

var stockResults = map[error]string{
	errBarred: barred, stock.ErrCancelled: barred,
	stock.ErrOutcomeUnknown: unknown, stock.ErrInsufficient: insufficient, stock.ErrBuyerLimit: overLimit,
	stock.ErrUnknownOrder: noOrder, stock.ErrUnknownSKU: "no such SKU", stock.ErrUnavailable: "unavailable", stock.ErrLost: "lost",
}

func buyer(random *rand.Rand) string { return "buyer" + strconv.Itoa(random.IntN(buyers)) }

// clusterShards is the number of shards that a store gets on three primaries.
const clusterShards = 3

var shardSlots = spreadSlots(clusterShards)

// buyerSlot gives the slot of a buyer's home on the Cluster. Elsewhere, slots do not matter.
func buyerSlot(name string) uint16 { return shardSlots[xxhash.Sum64String(name)%clusterShards] }

func stockConfig() stock.Config { return stock.Config{Name: "sales", Journal: true, HoldTTL: holdTTL} }

func stockResult(receipt stock.Receipt, err error) string {
	switch {
	case errors.Is(err, stock.ErrOutcomeUnknown):
		return unknown
	case len(receipt.Lines) > 0:
		return string(receipt.State)
	}
	return outcome(err, stockResults)
}

func levelItems(l stock.Level) map[string]int64 {
	return map[string]int64{available: l.Available, held: l.Held, sold: l.Sold}
}

func booking(e stock.Event) op {
	o := op{
		span: span{instant(e.At.UnixNano()), now()}, Kind: stockBooked, Who: e.Buyer, ID: e.OrderID,
		Result: string(e.Kind), N: e.Position, M: int64(e.Shard),
	}
	for _, change := range e.Changes {
		o.Key, o.Items = change.SKU, levelItems(change.Level)
	}
	return o
}

type stockWorkload struct {
	*app
	store *stock.Store
	lost  atomic.Bool // a call has returned ErrLost
}

func openStock(a *app) error {
	config := stockConfig()
	config.Logger = a.logger
	store, err := stock.New(a.client, config)
	if err != nil {
		return err
	}
	a.parts = append(a.parts, store)
	w := &stockWorkload{app: a, store: store}
	if err := await(w.restore); err != nil {
		return err
	}
	// This is the operator, who hears of a loss from a caller or from the gauge.
	a.every(100*time.Millisecond, func() {
		if w.lost.Swap(false) || store.Stats().LostShards > 0 {
			o := a.call(op{Kind: stockRestore})
			a.end(o, outcome(w.restore(), nil))
		}
	})
	a.jobs.Go(func() {
		_ = store.Relay(a.life, "books", func(_ context.Context, events []stock.Event) error {
			query[bool](a.db, "Book", events)
			return nil
		})
	})
	for range 3 {
		var created string
		a.work(1, 100*time.Millisecond, func(ctx context.Context, random *rand.Rand) {
			sku := "sale" + period(saleEvery)
			if sku == created || w.note(store.Create(ctx, stock.Item{SKU: sku, Units: saleUnits, PerBuyer: perBuyer})) == nil {
				created = sku
				w.buy(ctx, random, sku)
			}
		})
	}
	a.probes = append(a.probes, func(ctx context.Context) error { return w.note(w.probe(ctx)) })
	return nil
}

// note tells the operator of ErrLost, and returns err.
func (w *stockWorkload) note(err error) error {
	if errors.Is(err, stock.ErrLost) {
		w.lost.Store(true)
	}
	return err
}

func (w *stockWorkload) restore() error {
	ctx, cancel := context.WithTimeout(w.life, patience)
	defer cancel()
	_, err := w.store.Restore(ctx, scan(func() []string { return query[[]string](w.db, "Records", true) }))
	return err
}

// probe sells a unit, and wants every shard open.
func (w *stockWorkload) probe(ctx context.Context) error {
	if n := w.store.Stats().LostShards; n > 0 {
		return fmt.Errorf("%d shards: %w", n, stock.ErrLost)
	}
	sku := "probe" + w.newID()
	if err := w.store.Create(ctx, stock.Item{SKU: sku, Units: 1}); err != nil {
		return err
	}
	_, err := w.store.Deduct(ctx, stock.Order{ID: sku, Buyer: sku, Lines: []stock.Line{{SKU: sku, Units: 1}}})
	return err
}

// buy takes one order through its life.
func (w *stockWorkload) buy(ctx context.Context, random *rand.Rand, sku string) {
	order := stock.Order{ID: w.newID(), Buyer: buyer(random), Lines: []stock.Line{{SKU: sku, Units: 1 + random.Int64N(2)}}}
	send := func(kind string, call func() (stock.Receipt, error)) string {
		o := w.begin(op{Kind: kind, Key: sku, Who: order.Buyer, ID: order.ID, N: order.Lines[0].Units})
		receipt, err := call()
		if receipt.Replayed {
			o.M = 1
		}
		result := stockResult(receipt, w.note(err))
		w.end(o, result)
		return result
	}
	method := w.store.Reserve
	if random.IntN(2) == 0 {
		method = w.store.Deduct
	}
	place := func() string { return send(stockPlace, func() (stock.Receipt, error) { return method(ctx, order) }) }
	confirm := func() {
		send(stockEnd, func() (stock.Receipt, error) { return w.store.Confirm(ctx, order.Buyer, order.ID) })
	}
	cancel := func() {
		send(stockEnd, func() (stock.Receipt, error) {
			receipt, err := w.store.Cancel(ctx, order.Buyer, order.ID)
			if errors.Is(err, stock.ErrUnknownOrder) {
				err = errBarred
			}
			return receipt, err
		})
	}

	result := place()
	if result == unknown || random.IntN(4) == 0 {
		result = place()
	}
	switch dice := random.IntN(10); {
	case result == unknown, result == sold && dice == 0:
		cancel()
	case result != held, dice == 0: // the hold is left to expire
	case dice == 1:
		time.Sleep(holdTTL - 5*time.Millisecond) // and races its deadline
		confirm()
	case dice < 5:
		var race sync.WaitGroup
		race.Go(confirm)
		race.Go(cancel)
		race.Wait()
		place()
	default:
		confirm()
	}
}

// auditStock waits for the last holds and events, and then looks up every order and level.
func auditStock(ctx context.Context, r *run, client rueidis.Client) error {
	store, err := stock.New(client, stockConfig())
	if err != nil {
		return err
	}
	defer store.Close()
	calls := r.of(stockPlace)
	var lookups errgroup.Group
	lookups.SetLimit(64)
	for _, attempts := range groupBy(calls, func(o op) string { return o.ID }) {
		lookups.Go(func() error { return auditOrder(ctx, r, store, attempts[0]) })
	}
	if err := lookups.Wait(); err != nil {
		return err
	}
	if n := store.Stats().Shards; r.name == onCluster && n != clusterShards {
		return fmt.Errorf("the store has %d shards, and the checker expects %d", n, clusterShards)
	}
	for sku := range byKey(calls) {
		lookups.Go(func() error { return auditLevel(ctx, r, store, sku) })
	}
	return lookups.Wait()
}

func auditOrder(ctx context.Context, r *run, store *stock.Store, first op) error {
	return insist(ctx, func() error {
		receipt, err := store.Lookup(ctx, first.Who, first.ID)
		if err != nil && !errors.Is(err, stock.ErrUnknownOrder) || receipt.State == stock.Held {
			return fmt.Errorf("order %s is %q: %w", first.ID, receipt.State, err)
		}
		o := op{span: span{now(), now()}, Kind: stockFinal, Key: first.Key, Who: first.Who, ID: first.ID, Result: stockResult(receipt, err)}
		for _, line := range receipt.Lines {
			o.N += line.Units
		}
		r.add(o)
		return nil
	})
}

// auditLevel ends a sale through Settle, which waits for its holds and for the relay.
func auditLevel(ctx context.Context, r *run, store *stock.Store, sku string) error {
	return insist(ctx, func() error {
		level, err := store.Settle(ctx, sku, 0)
		if err == nil || errors.Is(err, stock.ErrUnknownSKU) {
			r.add(op{span: span{now(), now()}, Kind: stockLevel, Key: sku, Result: outcome(err, stockResults), Items: levelItems(level)})
			return nil
		}
		return err
	})
}
