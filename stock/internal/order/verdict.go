package order

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

// Verdict is the end that the database has given a pinned hold.
type Verdict struct {
	Pinned
	State record.State
}

// Carry makes Redis follow the verdicts, and returns an error or nil for each.
// Carrying one again changes nothing.
func (b *Book) Carry(ctx context.Context, set *shard.Set, verdicts []Verdict) []error {
	changes := make([]shard.Change, len(verdicts))
	for i, v := range verdicts {
		changes[i] = v.start(set, false)
	}
	failures := make([]error, len(verdicts))
	for i, v := range verdicts {
		home := v.Home(set)
		r, err := b.await(ctx, verbVerdict, home.Keys.Order(v.Name), changes[i])
		switch {
		case err != nil:
			failures[i] = err
		case r.Word == shard.ReplyMissing:
			failures[i] = b.retake(ctx, set, v)
		case r.Word == shard.ReplyDone:
			b.count(endings[v.State].verb)
		}
	}
	return failures
}

func (v Verdict) intent(home *shard.Shard, retake bool) intent {
	return intent{verb: verbVerdict, retention: home.Config.Retention.Milliseconds(), verdict: v.State, hold: v.Hold.String(), retake: retake}
}

func (v Verdict) start(set *shard.Set, retake bool) shard.Change {
	home := v.Home(set)
	return home.StartChange(&shard.ChangeCall{Key: home.Keys.Order(v.Name), Intent: v.intent(home, retake)})
}

// Steps returns what the verdict does to the order that its shard has at a time.
func (v Verdict) Steps(home *shard.Shard, order record.Order, now int64) []*record.Step {
	return v.intent(home, true).carry(shard.Stored{Order: order, Now: now}).Steps()
}

// retake sells an order whose transaction committed, although Redis has lost its pin or
// the whole hold, and no instance lived to hand that back. A restore does this before anyone
// can buy, so it is left for a loss that the database could not prove in time. The units may
// have gone to other buyers meanwhile. The shard then owes them, and gets what the others have.
func (b *Book) retake(ctx context.Context, set *shard.Set, v Verdict) error {
	eachSKU := func(do func(context.Context, *shard.Set, string) error) error {
		return shard.InParallel(v.Hold.Lines, func(line record.Line) error {
			if err := do(ctx, set, record.Escape(line.SKU)); !errors.Is(err, fault.ErrUnknownSKU) {
				return err
			}
			return nil
		})
	}
	if err := eachSKU(transfer.Everywhere); err != nil {
		return err
	}
	home := v.Home(set)
	r, err := b.await(ctx, verbVerdict, home.Keys.Order(v.Name), v.start(set, true))
	if err == nil && r.Word == shard.ReplyDone {
		b.count(verbConfirm)
		home.Config.Logger.ErrorContext(ctx, "Redis had lost a hold whose transaction committed; its units were taken again, and may be oversold", "order", v.Name)
	}
	return cmp.Or(err, eachSKU(transfer.Rebalance))
}

// endings says how each verdict ends a hold.
var endings = map[record.State]struct {
	verb        verb
	state, word string
}{
	record.Sold:      {verbConfirm, record.OrderConfirmed, record.WordConfirmed},
	record.Cancelled: {verbCancel, record.OrderCancelled, record.WordCancelled},
	record.Expired:   {verbExpire, record.OrderExpired, record.WordExpired},
}

// carry decides what a verdict does to the order that Redis has under its name.
//
// Usually that is the pinned hold itself, known by its position. Anything else has one
// of two causes. Once Retention has passed since the hold was placed, it may have ended
// and been forgotten, and its name may be in use again: the verdict is then about nothing.
// Before that, Redis must have lost writes, and a verdict of sold still stands.
//
// If Redis lost the pin, the hold may have been amended since. It then has another position
// and other lines, but the same deadline. The transaction committed with the lines that it
// saw, so those are sold. The amended hold ends in the same script, or another buyer could
// take the units in between.
func (in intent) carry(stored shard.Stored) shard.Decision {
	order, hold := stored.Order, (&record.Fields{Rest: in.hold}).Order()
	same := order.Position == hold.Position
	lost := in.verdict == record.Sold && (same || order.Deadline == hold.Deadline || stored.Now < hold.Position/1000+in.retention)
	ending, forgetAt := endings[in.verdict], stored.Now+in.retention

	switch {
	case order.State == record.OrderHeld && (same || lost && slices.Equal(order.Lines, hold.Lines)):
		d := finish(order, ending.state, ending.word, forgetAt)
		d.Step.Late = true
		return d
	case !lost || record.States[order.State] == record.Sold:
		return shard.Decision{Reply: shard.Reply{Word: shard.ReplyFound, Order: order}}
	case !in.retake:
		return shard.Decision{Reply: shard.Reply{Word: shard.ReplyMissing}}
	}
	d := finish(hold, record.OrderConfirmed, record.WordSold, forgetAt)
	d.Step.Late = true
	if order.State == record.OrderHeld {
		d.First = finish(order, record.OrderCancelled, record.WordCancelled, forgetAt).Step
		d.First.Late = true
	}
	return d
}
