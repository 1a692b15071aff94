package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/stock"
)

// One short sale follows another, each of a SKU of its own that sells out, so a
// fault that voids one sale's books leaves the others to be checked.
const (
	// Key is the SKU, Who the buyer, ID the order and N its units. Result is the order's
	// state, or else the error. M is 1 if the Receipt said Replayed.
	stockPlace = "stock.place" // Deduct or Reserve
	stockEnd   = "stock.end"   // Confirm or Cancel
	stockFinal = "stock.final" // the audit's Lookup
	// stockBooked is an event's first arrival in the database, and starts at its At.
	// Result is its kind, N its position, M its shard, and Items its changes.
	stockBooked = "stock.booked"
	stockLevel  = "stock.level" // the audit's, in Items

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

var shardSlots = sync.OnceValue(func() map[int][]uint16 {
	return map[int][]uint16{1: spreadSlots(1), clusterShards: spreadSlots(clusterShards)}
})

// buyerSlot gives the slot of a buyer's home, or of a SKU's origin.
func buyerSlot(name string, shards int) uint16 {
	return shardSlots()[shards][xxhash.Sum64String(name)%uint64(shards)]
}

func stockConfig(variant string, shards int) stock.Config {
	return stock.Config{Name: variant, Shards: shards, Journal: true, HoldTTL: holdTTL, MinReplicas: minReplicas[variant]}
}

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

func booking(variant string, e stock.Event) op {
	o := op{
		span: span{instant(e.At.UnixNano()), now()}, Kind: stockBooked, Key: variant + "-", Who: e.Buyer, ID: e.OrderID,
		Result: string(e.Kind), N: e.Position, M: int64(e.Shard),
	}
	for _, change := range e.Changes {
		o.Key, o.Items = change.SKU, levelItems(change.Level)
	}
	return o
}

type stockWorkload struct {
	*app
	variant string
	store   *stock.Store
}

func openStock(a *app) error {
	for _, variant := range []string{plain, safe} {
		config := stockConfig(variant, a.Shards)
		config.Logger = a.logger
		store, err := stock.New(a.client, config)
		if err != nil {
			return err
		}
		a.parts = append(a.parts, store)
		w := &stockWorkload{a, variant, store}
		restore := func() error {
			ctx, cancel := context.WithTimeout(a.life, patience)
			defer cancel()
			_, err := store.Restore(ctx, scan(func() []string { return query[[]string](a.db, "Records", variant) }))
			return err
		}
		starting, cancel := context.WithTimeout(a.life, patience)
		err = insist(starting, restore)
		cancel()
		if err != nil {
			return err
		}
		a.every(100*time.Millisecond, func() {
			if store.Stats().LostShards > 0 {
				a.end(a.call(op{Kind: "stock.restore", Key: variant}), outcome(restore(), nil))
			}
		})
		a.jobs.Go(func() {
			_ = store.Relay(a.life, "books", func(_ context.Context, events []stock.Event) error {
				query[bool](a.db, "Book", Delivery{variant, events})
				return nil
			})
		})
		for range 3 {
			var created string
			a.work(1, 100*time.Millisecond, func(ctx context.Context, random *rand.Rand) {
				sku := variant + "-" + period(saleEvery)
				if sku == created || store.Create(ctx, stock.Item{SKU: sku, Units: saleUnits, PerBuyer: perBuyer}) == nil {
					created = sku
					w.buy(ctx, random, sku)
				}
			})
		}
		a.probes = append(a.probes, w.probe)
	}
	return nil
}

// probe sells a unit, and reads every shard.
func (w *stockWorkload) probe(ctx context.Context) error {
	sku := w.variant + "-probe" + w.newID()
	if err := w.store.Create(ctx, stock.Item{SKU: sku, Units: 1}); err != nil {
		return err
	}
	_, err := w.store.Deduct(ctx, stock.Order{ID: sku, Buyer: sku, Lines: []stock.Line{{SKU: sku, Units: 1}}})
	if _, levelErr := w.store.Level(ctx, sku); w.store.Stats().LostShards > 0 || levelErr != nil {
		return fmt.Errorf("the %s store has lost shards: %w", w.variant, errors.Join(stock.ErrLost, levelErr))
	}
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
		result := stockResult(receipt, err)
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
	calls := groupBy(r.of(stockPlace), func(o op) string { return variantOf(o.Key) })
	for _, variant := range []string{plain, safe} {
		store, err := stock.New(client, stockConfig(variant, r.shards))
		if err != nil {
			return err
		}
		defer store.Close()
		var lookups errgroup.Group
		lookups.SetLimit(64)
		for _, attempts := range groupBy(calls[variant], func(o op) string { return o.ID }) {
			lookups.Go(func() error {
				first := attempts[0]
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
			})
		}
		if err := lookups.Wait(); err != nil {
			return err
		}
		for sku := range byKey(calls[variant]) {
			lookups.Go(func() error { return auditLevel(ctx, r, store, sku) })
		}
		if err := lookups.Wait(); err != nil {
			return err
		}
	}
	return nil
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
