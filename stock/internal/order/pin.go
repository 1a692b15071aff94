package order

import (
	"context"
	"errors"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// verdictPoll is how often a call looks whether a pinned hold has had its verdict.
const verdictPoll = 20 * time.Millisecond

var errUndecided = errors.New("the hold waits for the transaction of a ConfirmTx, and for a Ledger to bring its outcome")

// Pin keeps a hold from ending without the database's verdict. It returns the order,
// which is pinned or sold, or else the error that Confirm would.
func (b *Book) Pin(ctx context.Context, buyer, orderID string) (record.Order, error) {
	r, err := b.followUp(ctx, buyer, orderID, intent{verb: verbPin})
	if err != nil {
		return record.Order{}, err
	}
	return r.Order, r.Order.EndedAs()
}

// awaitVerdict repeats a call on a pinned hold until the hold has ended.
func (b *Book) awaitVerdict(ctx context.Context, sh *shard.Shard, v verb, call *shard.ChangeCall) (*shard.Reply, error) {
	giveUp := time.Now().Add(sh.Config.RedisTimeout)
	failed := fault.TookNothing
	if v == verbCancel {
		failed = fault.HalfDone // its wish is stored
	}
	for time.Now().Before(giveUp) {
		if !service.Sleep(ctx, verdictPoll) {
			return nil, failed(fault.Ended(ctx))
		}
		r, err := b.await(ctx, v, call.Key, sh.StartChange(call))
		switch {
		case err != nil && v == verbCancel:
			return nil, failed(err)
		case err != nil:
			return nil, err
		case r.Word == shard.ReplyPinned:
		case v == verbCancel && r.Word != shard.ReplyForgotten:
			return &shard.Reply{Word: shard.ReplyPinned, Order: r.Order}, nil // it is no replay
		default:
			return r, nil
		}
	}
	return nil, failed(errs.Wrap(fault.ErrOutcomeUnknown, errUndecided))
}

// Pinned is a hold that is, or was, pinned.
type Pinned struct {
	Name string // see record.OrderName
	Hold record.Order
}

// Home returns the hold's shard.
func (p Pinned) Home(set *shard.Set) *shard.Shard { return set.ShardFor(record.BuyerOf(p.Name)) }

// Reread returns the order that Redis has now for a hold, or ErrUnknownOrder if it has been forgotten.
func (b *Book) Reread(ctx context.Context, set *shard.Set, p Pinned) (record.Order, error) {
	home := p.Home(set)
	in := intent{verb: verbLookup, retention: home.Config.Retention.Milliseconds()}
	r, err := home.StartChange(&shard.ChangeCall{Key: home.Keys.Order(p.Name), Intent: in}).Wait(ctx)
	switch {
	case err != nil:
		return record.Order{}, err
	case r.Order.Position != p.Hold.Position:
		return record.Order{}, fault.ErrUnknownOrder
	}
	return r.Order, nil
}

// Contested lists a shard's pinned holds that are overdue or cancelled. It passes over the
// first skip of them, and reports whether there may be more than it returns.
func (b *Book) Contested(ctx context.Context, sh *shard.Shard, skip int) (_ []Pinned, more bool, _ error) {
	names, err := sh.Contested(ctx, skip)
	if err != nil {
		return nil, false, err
	}
	changes := make([]shard.Change, len(names))
	for i, name := range names {
		changes[i] = sh.StartChange(&shard.ChangeCall{Key: sh.Keys.Order(name), Intent: contest{}})
	}
	var contested []Pinned
	for i, change := range changes {
		r, err := change.Wait(ctx)
		switch {
		case errors.Is(err, fault.ErrUnreadable): // damage must not block the others
		case err != nil:
			return nil, false, err
		case r.Word == shard.ReplyPinned:
			contested = append(contested, Pinned{Name: names[i], Hold: r.Order})
		}
	}
	return contested, len(names) == shard.BatchWeight, nil
}

// contest reads a hold that was listed as contested. It may have ended since.
type contest struct{}

// Decide changes no order. Like the sweeper, it clears a listing that has no hold.
func (contest) Decide(stored shard.Stored) shard.Decision {
	if stored.Order.Contested(stored.Now) {
		return shard.Decision{Reply: shard.Reply{Word: shard.ReplyPinned, Order: stored.Order}}
	}
	return shard.Decision{Reply: shard.Reply{Word: shard.ReplyFound}, Unlist: stored.Order.State != record.OrderHeld}
}
