package order

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/input"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Return has the fields of stock.Return, which describes them.
type Return struct {
	ID             string
	Buyer, OrderID string
	Lines          []record.Line
	Restock        bool
}

// Confirm does the work of stock.Store.Confirm, which describes it.
func (b *Book) Confirm(ctx context.Context, buyer, orderID string) (record.Receipt, error) {
	r, err := b.followUp(ctx, buyer, orderID, shard.Shape{Verb: shard.VerbConfirm})
	if err != nil {
		return record.Receipt{}, err
	}
	return r.Receipt(), r.Order.EndedAs()
}

// Cancel does the work of stock.Store.Cancel, which describes it.
func (b *Book) Cancel(ctx context.Context, buyer, orderID string) (record.Receipt, error) {
	r, err := b.followUp(ctx, buyer, orderID, shard.Shape{Verb: shard.VerbCancel})
	switch {
	case err != nil:
		return record.Receipt{}, err
	case r.Order.State == record.OrderConfirmed:
		err = fault.ErrConfirmed
	case r.Order.State == record.OrderExpired:
		err = fault.ErrExpired
	}
	return r.Order.Receipt(err == nil && r.Word != shard.ReplyDone), err
}

// Extend does the work of stock.Store.Extend, which describes it.
func (b *Book) Extend(ctx context.Context, buyer, orderID string, d time.Duration) (record.Receipt, error) {
	if d < time.Millisecond || d > settings.MaxDuration {
		return record.Receipt{}, fault.Invalid("the extension is %v; it must be between 1ms and 10 years", d)
	}
	r, err := b.followUp(ctx, buyer, orderID, shard.Shape{Verb: shard.VerbExtend, Number: d.Milliseconds()})
	if err != nil {
		return record.Receipt{}, err
	}
	if record.States[r.Order.State] == record.Sold {
		return r.Order.Receipt(false), fault.ErrConfirmed
	}
	return r.Order.Receipt(false), r.Order.EndedAs()
}

// Lookup does the work of stock.Store.Lookup, which describes it.
func (b *Book) Lookup(ctx context.Context, buyer, orderID string) (record.Receipt, error) {
	r, err := b.followUp(ctx, buyer, orderID, shard.Shape{Verb: shard.VerbLookup})
	if err != nil {
		return record.Receipt{}, fault.TookNothing(err)
	}
	return r.Order.Receipt(false), nil
}

// Return does the work of stock.Store.Return, which describes it.
func (b *Book) Return(ctx context.Context, request Return) (record.Receipt, error) {
	if err := input.Name("the return's ID", request.ID); err != nil {
		return record.Receipt{}, err
	}
	lines, err := input.Lines(request.Lines)
	if err != nil {
		return record.Receipt{}, err
	}
	call := shard.Shape{Verb: shard.VerbReturn, Lines: record.FormatLines(lines), Request: record.Escape(request.ID)}
	if request.Restock {
		call.Number = 1
	}
	r, err := b.followUp(ctx, request.Buyer, request.OrderID, call)
	switch {
	case err != nil:
		return record.Receipt{}, withRequested(err, lines)
	case r.Word == shard.ReplyRepeat && r.Order.State == "":
		return record.Receipt{State: record.Sold, Returned: lines, Replayed: true}, nil // it has outlived its order
	case r.Word != shard.ReplyFound:
		return r.Receipt(), nil
	case r.Order.State == record.OrderHeld:
		return r.Order.Receipt(false), &fault.Refusal{Reason: fault.ErrHeld, SKU: lines[0].SKU}
	}
	return r.Order.Receipt(false), r.Order.EndedAs()
}

// followUp makes a call on an order that should exist.
func (b *Book) followUp(ctx context.Context, buyer, orderID string, call shard.Shape) (shard.Reply, error) {
	if err := input.OrderName(buyer, orderID); err != nil {
		return shard.Reply{}, err
	}
	set, err := b.finder.Attach(ctx, call.Verb == shard.VerbCancel) // its marker needs a shard
	if errors.Is(err, shard.ErrNoStore) {
		return shard.Reply{}, fault.ErrUnknownOrder
	}
	if err != nil {
		return shard.Reply{}, err
	}
	order := record.OrderName(buyer, orderID)
	return b.submit(ctx, set.ShardFor(record.BuyerOf(order)), order, call)
}

// submit sends a call on an existing order, and notes the units that it may have given back.
func (b *Book) submit(ctx context.Context, sh *shard.Shard, order string, call shard.Shape) (shard.Reply, error) {
	call.Lines = cmp.Or(call.Lines, "-")
	key := sh.Keys.Order(order)
	r, err := sh.Submit(ctx, &shard.OrderCall{Key: key, Shape: call})

	if err == nil && (r.Order.EndedAs() != nil || call.Verb == shard.VerbReturn) {
		for _, line := range r.Order.Lines {
			b.supplier.Shortages.Restocked(line.SKU)
		}
	}
	if call.Verb != shard.VerbLookup {
		b.placing.changed(key)
	}
	if err == nil && r.Order.IsMarker() {
		// The order may have been paid for and then forgotten, so it is not called cancelled.
		if r.Word == shard.ReplyRepeat {
			return shard.Reply{Word: shard.ReplyRepeat}, nil
		}
		return shard.Reply{}, fault.ErrUnknownOrder
	}
	if r.Word == shard.ReplyDone {
		b.count(call.Verb)
	}
	return r, err
}

// Expire ends a hold whose deadline has passed. order is its stored name.
func (b *Book) Expire(ctx context.Context, sh *shard.Shard, order string) error {
	_, err := b.submit(ctx, sh, order, shard.Shape{Verb: shard.VerbExpire})
	if errors.Is(err, fault.ErrUnknownOrder) {
		return nil
	}
	return err
}
