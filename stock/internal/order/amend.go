package order

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/input"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// maxAmendments bounds an order's record, which remembers each one.
const maxAmendments = 200

// Amendment has the fields of stock.Amendment, which describes them.
type Amendment struct {
	ID, Buyer, OrderID string
	Lines              []record.Line
}

// Amend does the work of stock.Store.Amend, which describes it.
//
// It reads the hold, and the script changes it only if it is still the same. So of an Amend
// and a Confirm, a pin or another Amend, one comes first, and the other reads the hold again.
func (b *Book) Amend(ctx context.Context, a Amendment) (record.Receipt, error) {
	lines, err := input.Lines(a.Lines)
	if err := cmp.Or(input.Name("the amendment's ID", a.ID), err); err != nil {
		return record.Receipt{}, err
	}
	for began := time.Now(); ; {
		found, err := b.followUp(ctx, a.Buyer, a.OrderID, intent{verb: verbLookup})
		if err != nil {
			return record.Receipt{}, fault.TookNothing(err)
		}
		known, same := found.Order.Amendments.Find(a.ID, lines)
		switch {
		case known && same:
			return found.Order.Receipt(true), found.Order.EndedAs()
		case known:
			return record.Receipt{}, fmt.Errorf("%w: the amendment's ID was used for other lines", fault.ErrConflict)
		}
		if err := whyFixed(found.Order); err != nil {
			return found.Order.Receipt(false), err
		}

		name := record.OrderName(a.Buyer, a.OrderID)
		home := b.finder.Found().ShardFor(record.BuyerOf(name))
		call := &shard.AmendCall{Key: home.Keys.Order(name), ID: a.ID, Hold: found.Order, Raw: found.Raw, Lines: lines}
		r, err := b.amend(ctx, home, call, began)
		switch {
		case err != nil:
			return record.Receipt{}, err
		case r.Word == shard.ReplyDone:
			b.Amended.Add(1)
			return r.Order.Receipt(false), nil
		}
	}
}

// whyFixed returns the reason why an order's lines cannot change, or nil.
func whyFixed(order record.Order) error {
	switch {
	case record.States[order.State] == record.Sold:
		return fault.ErrConfirmed
	case order.Pin != "":
		// The transaction may be about to commit, with the lines that it saw.
		return fmt.Errorf("%w: ConfirmTx has pinned the hold, so its lines are fixed", fault.ErrConflict)
	case order.State == record.OrderHeld && order.Amendments.Count() >= maxAmendments:
		return fault.Invalid("the hold has been amended %d times, which is the limit", maxAmendments)
	}
	return order.EndedAs()
}

// amend brings the shard what it lacks, as place does, until the answer is ReplyDone or ReplyStale.
func (b *Book) amend(ctx context.Context, home *shard.Shard, call *shard.AmendCall, began time.Time) (*shard.Reply, error) {
	difference := record.Difference(call.Hold.Lines, call.Lines)
	more := slices.DeleteFunc(slices.Clone(difference), func(line record.Line) bool { return line.Units < 0 })
	req := b.supplier.Begin(home, began, more)
	var tried permitsTried
	for {
		r, err := home.Amend(ctx, call)
		if errors.Is(err, fault.ErrOutcomeUnknown) || err == nil && (r.Word == shard.ReplyDone || r.Word == shard.ReplyStale) {
			b.noteAmended(call.Key, difference)
		}
		switch {
		case err != nil:
			return nil, withRequested(err, more)
		case r.Word == shard.ReplyDone:
			return r, nil
		case r.Word == shard.ReplyStale:
			return r, req.Pace(ctx)
		}
		call.Notes, err = b.supply(ctx, &req, r, more, &tried)
		if err != nil {
			return nil, err
		}
	}
}

// noteAmended keeps later orders from a refusal that predates the units which an amendment may have freed.
func (b *Book) noteAmended(key string, difference []record.Line) {
	for _, line := range difference {
		if line.Units < 0 {
			b.supplier.Shortages.Restocked(line.SKU)
		}
	}
	b.placing.changed(key)
}
