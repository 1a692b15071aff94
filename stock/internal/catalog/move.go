package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/input"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Move has the fields of stock.Move, which describes them.
type Move struct {
	ID, SKU string
	Units   int64
}

var (
	errOtherMove = fmt.Errorf("%w: the move's ID was used for other Units or another destination", fault.ErrConflict)
	errForgotten = errors.New("the store that gave the units has forgotten the move")
)

// Move does the work of stock.Store.Move, which describes it.
//
// No script sees both stores, so a move has three steps. The giver takes the units off
// sale and lists them as in transit. The receiver puts them on sale. The giver strikes them
// off the list. Each store remembers its steps for good, so a step that is repeated, or
// that arrives after any delay, changes nothing. No step is ever undone, so the units are
// never on sale in both.
func (c *Catalog) Move(ctx context.Context, to *Catalog, move Move) error {
	out, in, err := c.ends(ctx, to, move)
	if err != nil {
		return err
	}
	reached, err := out.reached(ctx)
	if err != nil {
		return err
	}
	if reached == record.KindDelivered {
		// Asking recalls the receiver's step, so that this instance can hand it back.
		if _, err := in.reached(ctx); err != nil && !errors.Is(err, fault.ErrUnknownSKU) {
			return DestinationError{fault.HalfDone(err)}
		}
		return nil
	}
	if reached == "" {
		// Units that the receiver would refuse must not leave.
		if _, err := in.reached(ctx); err != nil {
			return DestinationError{err}
		}
		if err := out.send(ctx); err != nil {
			return err
		}
	}

	_, err = in.ask(ctx, record.KindReceived, true)
	to.supplier.Shortages.Restocked(record.Unescape(in.SKU))
	to.changed()
	if err != nil {
		return DestinationError{fault.HalfDone(err)}
	}
	_, err = out.ask(ctx, record.KindDelivered, true)
	return fault.HalfDone(err)
}

// DestinationError marks an error that came from the store which was to get the units.
type DestinationError struct{ error }

// Unwrap returns that error.
func (e DestinationError) Unwrap() error { return e.error }

// An end is one store's side of a move.
type end struct {
	record.Move
	catalog *Catalog
	owner   *shard.Shard
	first   record.Kind // of its steps
}

// ends checks a move, and finds both stores.
func (c *Catalog) ends(ctx context.Context, to *Catalog, move Move) (out, in end, err error) {
	if err := input.Name("the move's ID", move.ID); err != nil {
		return out, in, err
	}
	if move.Units < 1 || move.Units > record.MaxUnits {
		return out, in, fault.Invalid("Units is %d; it must be between 1 and 10^12", move.Units)
	}
	sku, giver, err := c.finder.ForSKU(ctx, move.SKU)
	if err != nil {
		return out, in, err
	}
	receiver, err := to.finder.AttachFor(ctx, move.SKU)
	if err != nil {
		return out, in, DestinationError{err}
	}
	if giver.ID == receiver.ID {
		return out, in, fault.Invalid("the move's destination is the store that it comes from")
	}

	m := record.Move{SKU: sku, ID: record.Escape(move.ID), Units: move.Units}
	out = end{Move: m, catalog: c, owner: giver.ShardFor(sku), first: record.KindSent}
	in = end{Move: m, catalog: to, owner: receiver.ShardFor(sku), first: record.KindReceived}
	out.Peer = record.NewPeer(receiver.ID, to.finder.Config.Name)
	in.Peer = record.NewPeer(giver.ID, c.finder.Config.Name)
	return out, in, nil
}

// reached returns the latest step of this end, or "" if it could take its first.
func (e end) reached(ctx context.Context) (record.Kind, error) {
	a, err := e.ask(ctx, e.first, false)
	return record.Kind(shard.Text(a.More)), fault.TookNothing(err)
}

// send takes the first step, for which it may have to fetch units from other shards.
func (e end) send(ctx context.Context) error {
	sku := record.Unescape(e.SKU)
	wanted := []record.Line{{SKU: sku, Units: e.Units}}
	req := e.catalog.supplier.Begin(e.owner, time.Now(), wanted)
	for notes := []shard.Note(nil); ; {
		a, err := e.ask(ctx, record.KindSent, true, notes...)
		if err != nil || a.Word != shard.AnswerShort {
			return err
		}
		notes, err = req.Fetch(ctx, []record.Line{{SKU: sku, Units: max(a.Share.Available, 0)}}, wanted)
		if err == nil {
			continue
		}
		// The units may be missing because another copy of this call has just sent them.
		reached, lookErr := e.reached(ctx)
		if reached != "" {
			return lookErr
		}
		return cmp.Or(lookErr, err)
	}
}

// ask runs the script for a step, and returns its refusals as errors.
func (e end) ask(ctx context.Context, step record.Kind, take bool, notes ...shard.Note) (shard.Answer, error) {
	args := []string{string(step), e.Field(step), e.String(), record.Flag(take), record.Digits(int64(record.MaxStocked))}
	for _, n := range notes {
		args = append(args, n.Text)
	}
	a, err := e.owner.Writes.Ask(ctx, e.owner.MoveScript(e.SKU, args...))
	switch {
	case a.Word == shard.AnswerConflict:
		return a, errOtherMove
	case a.Word == shard.AnswerMissing && step == record.KindDelivered:
		return a, errForgotten
	case a.Word == shard.AnswerMissing:
		return a, shard.UnknownSKU(e.SKU)
	case a.Word == shard.AnswerOverflow:
		return a, fault.Invalid("SKU %q would have more than 10^15 units in all", record.Unescape(e.SKU))
	}
	return a, err
}

// InTransit does the work of stock.Store.InTransit, which describes it.
func (c *Catalog) InTransit(ctx context.Context) ([]record.Move, error) {
	set, err := c.finder.Attach(ctx, false)
	if errors.Is(err, shard.ErrNoStore) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return set.InTransit(ctx)
}
