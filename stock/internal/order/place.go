package order

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/input"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

// Order has the fields of stock.Order, which describes them. The lines go beside it: Place
// keeps those, and with them in here the caller's whole order would move to the heap.
type Order struct {
	ID, Buyer string
	HoldTTL   time.Duration
	Payload   string
}

// Place checks an order and takes it to its buyer's home shard. With hold it reserves
// the units, and otherwise sells them. Place keeps the slice of lines. Identical orders may get
// Receipts that share memory, so a caller must not change one.
func (b *Book) Place(ctx context.Context, hold bool, o Order, lines []record.Line) (record.Receipt, error) {
	if err := cmp.Or(input.OrderName(o.Buyer, o.ID), input.Payload(o.Payload)); err != nil {
		return record.Receipt{}, err
	}
	lines, err := input.Lines(lines)
	if err != nil {
		return record.Receipt{}, err
	}
	if err := settings.Duration("HoldTTL", &o.HoldTTL, b.holdTTL); err != nil {
		return record.Receipt{}, fault.Invalid("%w", err)
	}
	set, err := b.finder.AttachFor(ctx, lines[0].SKU)
	if err != nil {
		return record.Receipt{}, err
	}

	name := record.OrderName(o.Buyer, o.ID)
	p := &placement{home: set.ShardFor(record.BuyerOf(name)), began: time.Now(), payload: strings.Clone(o.Payload)}
	p.call = shard.OrderCall{Key: p.home.Keys.Order(name), Lines: lines, Shape: shard.Shape{Text: record.NewOrderText(lines, o.Payload)}}
	if hold {
		p.call.Shape.HoldFor = o.HoldTTL.Milliseconds()
	}

	answered, err := b.placing.join(ctx, p)
	if err != nil {
		return record.Receipt{}, err
	}
	if answered != nil {
		b.Merged.Add(1)
		return answered.replayed()
	}
	receipt, err := b.place(ctx, p)
	cancelled := err != nil && ctx.Err() != nil
	b.placing.finish(p, receipt, err, cancelled)
	return receipt, err
}

// place takes an order to its home shard, and brings the shard what it lacks
// (definitions, units or permits) until there is an answer.
//
// An attempt whose outcome is unknown ends the call. Trying again here could
// only hide that from the caller behind a refusal.
func (b *Book) place(ctx context.Context, p *placement) (record.Receipt, error) {
	home, lines, holdFor := p.home, p.call.Lines, p.call.Shape.HoldFor
	req := b.supplier.Begin(home, p.began, lines)
	req.Backorders = true
	var tried permitsTried
	for call := &p.call; ; {
		r, err := home.Submit(ctx, call)
		var notes []shard.Note
		switch {
		case err != nil:
			return record.Receipt{}, withRequested(err, lines)
		case r.Word == shard.ReplyAccepted && holdFor == 0:
			return record.Receipt{State: record.Sold, Lines: lines, Backordered: backordered(call), Payload: p.payload}, nil
		case r.Word == shard.ReplyAccepted:
			return record.Receipt{State: record.Held, Lines: lines, Backordered: backordered(call), ExpiresAt: record.FromMillis(r.At + holdFor), Payload: p.payload}, nil
		case r.Word == shard.ReplyFound && r.Order.Overdue(r.At):
			// The hold is overdue, and must have ended before the caller is told so.
			err = b.endOverdue(ctx, &req, call.Key)
		case r.Word == shard.ReplyFound:
			var known bool
			known, err = home.Recall(ctx, call.Key)
			if known {
				return p.replay(r.Order)
			}
		default:
			notes, err = b.supply(ctx, &req, r, lines, &tried)
		}
		if err != nil {
			return record.Receipt{}, err
		}
		call = p.again(notes, req.Passes)
	}
}

// supply gets what a shard has said that it lacks for the wanted units, and returns the
// notes for the next attempt.
func (b *Book) supply(ctx context.Context, req *transfer.Request, r *shard.Reply, wanted []record.Line, tried *permitsTried) ([]shard.Note, error) {
	switch r.Word {
	case shard.ReplyShort:
		return req.Fetch(ctx, r.Lines, wanted)
	case shard.ReplyMissing:
		return req.Introduce(ctx, r.Lines, wanted)
	case shard.ReplyRate:
		return b.permit(ctx, req, r, tried)
	}
	return nil, shard.Unexpected(r.Word)
}

// endOverdue ends a hold whose deadline has passed, as any call on it does.
func (b *Book) endOverdue(ctx context.Context, req *transfer.Request, key string) error {
	if err := req.Pace(ctx); err != nil {
		return err
	}
	call := &shard.ChangeCall{Key: key, Intent: intent{verb: verbExpire, retention: req.Home.Config.Retention.Milliseconds()}}
	_, err := b.await(ctx, verbExpire, key, req.Home.StartChange(call))
	if errors.Is(err, fault.ErrUnknownOrder) {
		return nil
	}
	return fault.TookNothing(err)
}

// replay answers an order whose name is already known.
func (p *placement) replay(stored record.Order) (record.Receipt, error) {
	switch {
	case !stored.IsMarker() && !stored.Answers(p.call.Lines):
		return record.Receipt{}, fmt.Errorf("%w: the order exists with other lines", fault.ErrConflict)
	case !stored.IsMarker() && stored.Payload != p.payload:
		return record.Receipt{}, fmt.Errorf("%w: the order exists with another payload", fault.ErrConflict)
	case p.call.Shape.HoldFor == 0 && stored.State == record.OrderHeld:
		return record.Receipt{}, fmt.Errorf("%w: the order is held; Confirm sells it", fault.ErrConflict)
	}
	return stored.Receipt(true), stored.EndedAs()
}

// withRequested returns a refusal with the units that the call asked for. Other calls may share err.
func withRequested(err error, lines []record.Line) error {
	if r, ok := errors.AsType[*fault.Refusal](err); ok && !errors.Is(r.Reason, fault.ErrNotOnSale) {
		own := *r
		own.Requested = record.UnitsOf(lines, r.SKU)
		return &own
	}
	return err
}
