package order

import (
	"context"
	"errors"
	"time"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

var errPastMoves = fault.Unavailable(errors.New("the ledger takes longer than Retention to answer"))

// past is what the Archive said about an order that Redis may have forgotten.
type past struct {
	asked bool
	whole bool // Redis did not have the order, so order stands in for it

	order   string // its last record, or "" if it never ended
	request string // as Redis would remember the call's return, or ""
	basis   record.Basis
}

// lateIntent is an intent on a store that has an Archive.
type lateIntent struct {
	intent
	past past
}

// Decide lets the Archive's answer stand in for what Redis has forgotten. A step on such
// an order writes it back to Redis, where it stays for another Retention.
//
// Two refunds can both find an order gone, and get the same record from the Archive. The
// first is written, and the second then finds the order in Redis, and is decided on that.
// But if the second stalls until Redis has forgotten the order again, its record is out
// of date and nothing shows it. So the step is made only while its basis holds.
func (in lateIntent) Decide(stored shard.Stored) shard.Decision {
	gone := stored.Order.State == "" || stored.Order.IsMarker()
	mayBeResend := in.verb == verbReturn && stored.Request == "" && len(stored.Order.Returned) > 0
	if !gone && !mayBeResend {
		return in.intent.Decide(stored)
	}
	ask := shard.Decision{Reply: shard.Reply{Word: shard.ReplyForgotten, Order: stored.Order, At: stored.Now, Position: stored.Position}}
	if !in.past.asked || gone && !in.past.whole {
		return ask
	}

	revived := gone && in.past.order != ""
	if revived {
		stored.Order = (&record.Fields{Rest: in.past.order}).Order()
	}
	if stored.Request == "" {
		stored.Request = in.past.request
	}
	d := in.intent.Decide(stored)
	switch {
	case d.Step == nil || d.Step.After.IsMarker():
		return d
	case !in.past.basis.Holds(stored.Now, stored.Position):
		return ask
	case revived:
		d.Step.After.ForgetAt, d.Step.After.Revived = stored.Now+in.retention, true
	}
	d.Step.Basis = in.past.basis
	return d
}

// consult follows the answer that Redis may have forgotten something, in a call that began at a time.
func (in lateIntent) consult(ctx context.Context, sh *shard.Shard, name string, r *shard.Reply, began time.Time) (past, error) {
	if in.past.asked && time.Since(began) > shard.ArchiveTimeouts*sh.Config.RedisTimeout {
		return past{}, errPastMoves
	}
	last, returned, err := sh.Archive().Order(ctx, sh, name, record.Unescape(in.requestID))
	if err != nil {
		return past{}, err
	}
	p := past{
		asked: true,
		whole: r.Order.State == "" || r.Order.IsMarker(),
		basis: record.Basis{Until: r.At + in.retention, Position: r.Position},
	}
	// Redis forgets no hold. This one was placed a moment ago, or Reopen has accepted its loss.
	if last != nil && last.Order.State != record.OrderHeld {
		p.order = last.RawOrder
	}
	if returned != nil {
		p.request = returned.ReturnRequest()
	}
	return p, nil
}
