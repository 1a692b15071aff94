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

	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

// One short sale follows another, each of a SKU of its own that sells out.
const (
	// Key is the SKU, Who the buyer, ID the order and N its units. Result is the order's
	// state, or else the error. M is 1 if the Receipt said Replayed.
	stockPlace = "stock.place" // Deduct or Reserve
	stockEnd   = "stock.end"   // Confirm or Cancel
	stockPay   = "stock.pay"   // a transaction with ConfirmTx
	stockFinal = "stock.final" // the audit's Lookup
	// stockBooked is the row that OnEvents wrote for an event, and starts at its At.
	// Result is its kind, N its position, M its shard, and Items its changes.
	stockBooked = "stock.booked"
	stockLevel  = "stock.level"  // the audit's, in Items
	stockLedger = "stock.ledger" // the same, from the ledger's tables
	stockPaid   = "stock.paid"   // the row that a stockPay wrote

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

var errBarred, errRolledBack = errors.New(barred), errors.New("rolled back")

var stockResults = map[error]string{
	errRolledBack: errRolledBack.Error(), errBarred: barred, stock.ErrCancelled: barred,
	stock.ErrOutcomeUnknown: unknown, stock.ErrInsufficient: insufficient, stock.ErrBuyerLimit: overLimit,
	stock.ErrUnknownOrder: noOrder, stock.ErrUnknownSKU: "no such SKU", stock.ErrUnavailable: "unavailable", stock.ErrLost: "lost",
}

func buyer(random *rand.Rand) string { return "buyer" + strconv.Itoa(random.IntN(buyers)) }

// clusterShards is the number of shards that a store gets on three primaries.
const clusterShards = 3

var shardSlots = spreadSlots(clusterShards)

// buyerSlot gives the slot of a buyer's home on the Cluster. Elsewhere, slots do not matter.
func buyerSlot(name string) uint16 { return shardSlots[xxhash.Sum64String(name)%clusterShards] }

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
	ledger *ledger.Ledger
}

// openStock leaves every loss to the ledger. Nothing here restores.
func openStock(a *app) error {
	l, err := openLedger(a.client, a.pool, a.logger)
	if err != nil {
		return err
	}
	a.parts = append(a.parts, l)
	store := l.Store()
	a.store = store
	w := &stockWorkload{app: a, ledger: l}
	for range 3 {
		var created string
		a.work(1, 100*time.Millisecond, func(ctx context.Context, random *rand.Rand) {
			sku := "sale" + period(saleEvery)
			if sku == created || store.Create(ctx, stock.Item{SKU: sku, Units: saleUnits, PerBuyer: perBuyer}) == nil {
				created = sku
				w.buy(ctx, random, sku)
			}
		})
	}
	a.probes = append(a.probes, w.probe)
	return nil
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
	if random.IntN(2) == 0 {
		commit := random.IntN(5) > 0
		confirm = func() { send(stockPay, func() (stock.Receipt, error) { return w.pay(ctx, order, commit) }) }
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

// pay sells a hold along with a row of the shop's, and answers as Confirm would.
func (w *stockWorkload) pay(ctx context.Context, order stock.Order, commit bool) (stock.Receipt, error) {
	tx, err := w.pool.BeginTx(ctx, nil)
	if err != nil {
		return stock.Receipt{}, err
	}
	defer func() { _ = tx.Rollback() }()
	if err := insertOp(ctx, tx, op{span: span{now(), now()}, Kind: stockPaid, Who: order.Buyer, ID: order.ID}); err != nil {
		return stock.Receipt{}, err
	}
	switch err := w.ledger.ConfirmTx(ctx, tx, order.Buyer, order.ID); {
	case errors.Is(err, stock.ErrExpired):
		return stock.Receipt{State: stock.Expired, Lines: order.Lines}, err
	case errors.Is(err, stock.ErrCancelled):
		return stock.Receipt{State: stock.Cancelled, Lines: order.Lines}, err
	case err != nil:
		return stock.Receipt{}, err
	case !commit:
		return stock.Receipt{}, errRolledBack
	}
	if err := tx.Commit(); err != nil {
		return stock.Receipt{}, errors.Join(stock.ErrOutcomeUnknown, err)
	}
	return stock.Receipt{State: stock.Sold, Lines: order.Lines}, nil
}
