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
	r, err := b.followUp(ctx, buyer, orderID, intent{verb: verbConfirm})
	if err != nil {
		return record.Receipt{}, err
	}
	return r.Receipt(), r.Order.EndedAs()
}

// Cancel does the work of stock.Store.Cancel, which describes it.
func (b *Book) Cancel(ctx context.Context, buyer, orderID string) (record.Receipt, error) {
	r, err := b.followUp(ctx, buyer, orderID, intent{verb: verbCancel})
	switch {
	case err != nil:
		return record.Receipt{}, err
	case r.Order.State == record.OrderConfirmed:
		err = fault.ErrConfirmed
	case r.Order.State == record.OrderExpired:
		err = fault.ErrExpired
	}
	return r.Order.Receipt(err == nil && r.Word != shard.ReplyDone && r.Word != shard.ReplyPinned), err
}

// Extend does the work of stock.Store.Extend, which describes it.
func (b *Book) Extend(ctx context.Context, buyer, orderID string, d time.Duration) (record.Receipt, error) {
	if d < time.Millisecond || d > settings.MaxDuration {
		return record.Receipt{}, fault.Invalid("the extension is %v; it must be between 1ms and 10 years", d)
	}
	r, err := b.followUp(ctx, buyer, orderID, intent{verb: verbExtend, extension: d.Milliseconds()})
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
	r, err := b.followUp(ctx, buyer, orderID, intent{verb: verbLookup})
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
	call := intent{verb: verbReturn, requestID: record.Escape(request.ID), lines: record.FormatLines(lines), restock: request.Restock}
	r, err := b.followUp(ctx, request.Buyer, request.OrderID, call)
	switch {
	case err != nil:
		return record.Receipt{}, err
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
func (b *Book) followUp(ctx context.Context, buyer, orderID string, in intent) (*shard.Reply, error) {
	if err := input.OrderName(buyer, orderID); err != nil {
		return nil, err
	}
	set, err := b.finder.Attach(ctx, in.verb == verbCancel) // its marker needs a shard
	if errors.Is(err, shard.ErrNoStore) {
		return nil, fault.ErrUnknownOrder
	}
	if err := cmp.Or(err, fault.Ended(ctx)); err != nil {
		return nil, err
	}

	order := record.OrderName(buyer, orderID)
	sh := set.ShardFor(record.BuyerOf(order))
	in.retention = sh.Config.Retention.Milliseconds()
	call := &shard.ChangeCall{Key: sh.Keys.Order(order), Intent: in}
	if in.requestID != "" {
		call.RequestKey = sh.Keys.Returned(order, in.requestID)
	}
	late := lateIntent{intent: in}
	if sh.Archive() != nil && in.verb != verbPin { // ConfirmTx may have the pool's only connection
		call.Intent = late
	}
	for began := time.Now(); ; {
		r, err := b.await(ctx, in.verb, call.Key, sh.StartChange(call))
		if err == nil && r.Word == shard.ReplyPinned {
			r, err = b.awaitVerdict(ctx, sh, in.verb, call)
		}
		if err == nil && r.Word == shard.ReplyForgotten {
			late.past, err = late.consult(ctx, sh, order, r, began)
			if err != nil {
				return nil, err
			}
			call = &shard.ChangeCall{Key: call.Key, RequestKey: call.RequestKey, Intent: late}
			continue
		}
		if err == nil && r.Word == shard.ReplyDone && in.verb == verbCancel && r.Order.Deadline != 0 {
			// Cancel settles a Reserve whose reply was lost, so no instance may remember the hold.
			_, err = sh.Recall(ctx, call.Key)
			return r, fault.HalfDone(err)
		}
		if err != nil || r.Word == shard.ReplyDone || r.Order.State == "" {
			return r, err
		}
		if known, err := sh.Recall(ctx, call.Key); known || err != nil || late.past.order != "" {
			return r, err
		}
	}
}

// await waits for a call on an existing order, and notes the units that it may have given back.
func (b *Book) await(ctx context.Context, v verb, key string, change shard.Change) (*shard.Reply, error) {
	r, err := change.Wait(ctx)
	if err == nil && (r.Order.EndedAs() != nil || v == verbReturn) {
		for _, line := range r.Order.Lines {
			b.supplier.Shortages.Restocked(line.SKU)
		}
	}
	if v != verbLookup {
		b.placing.changed(key)
	}
	switch {
	case err != nil:
		return nil, err
	case r.Word == shard.ReplyForgotten:
	case r.Order.IsMarker() && r.Word == shard.ReplyRepeat:
		return &shard.Reply{Word: shard.ReplyRepeat}, nil
	case r.Order.IsMarker() && v != verbVerdict:
		// The order may have been paid for and then forgotten, so it is not called cancelled.
		return nil, fault.ErrUnknownOrder
	case r.Word == shard.ReplyDone:
		b.count(v)
	}
	return r, nil
}

// Expire ends the holds whose deadlines have passed, given by their stored names.
// It returns the first error.
func (b *Book) Expire(ctx context.Context, sh *shard.Shard, orders []string) error {
	var in shard.Intent = intent{verb: verbExpire, retention: sh.Config.Retention.Milliseconds()}
	calls, changes := make([]shard.ChangeCall, len(orders)), make([]shard.Change, len(orders))
	for i, order := range orders {
		calls[i] = shard.ChangeCall{Key: sh.Keys.Order(order), Intent: in}
		changes[i] = sh.StartChange(&calls[i])
	}
	var first error
	for i, change := range changes {
		_, err := b.await(ctx, verbExpire, calls[i].Key, change)
		if first == nil && !errors.Is(err, fault.ErrUnknownOrder) {
			first = err
		}
	}
	return first
}
