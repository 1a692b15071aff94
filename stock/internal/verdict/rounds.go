package verdict

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/journal"
	"github.com/shopcache/shopcache/stock/internal/order"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

const (
	// Nothing tells a Court of a commit. It looks soon after it has written a verdict, and
	// then less and less often. That is also how it finds those of an instance that has died.
	soonest = 10 * time.Millisecond
	idle    = 200 * time.Millisecond

	pruneEvery = time.Second
	// bookingWait is how long one pass waits for the ledger to book what was carried.
	bookingWait = 2 * time.Second
)

// run waits for the store to exist, and starts the rounds.
func (c *Court) run() {
	svc := c.finder.Service
	ctx := svc.Closing
	for c.finder.Found() == nil {
		if !service.Sleep(ctx, idle) {
			return
		}
	}
	set := c.finder.Found()
	r := &rounds{Court: c, set: set, rows: table{c.db, set.ID}}
	for _, sh := range set.All {
		svc.Go(func() {
			r.repeat(ctx, "ending pinned holds", idle, func(ctx context.Context) error { return r.oppose(ctx, sh) })
		})
	}
	svc.Go(func() { r.repeat(ctx, "deleting old verdicts", pruneEvery, r.prune) })
	r.keepCarrying(ctx)
}

// rounds is a Court's background work. Each step can be repeated, and by any number of instances at once.
type rounds struct {
	*Court
	set  *shard.Set
	rows table
}

func (r *rounds) trouble(work string) *service.Trouble {
	return &service.Trouble{Logger: r.finder.Config.Logger, Begins: work + " fails; retrying", Ends: work + " works again"}
}

// repeat lets the instances drift apart, so that they seldom do the same work.
func (r *rounds) repeat(ctx context.Context, work string, every time.Duration, pass func(context.Context) error) {
	trouble := r.trouble(work)
	for service.Sleep(ctx, every/2+rand.N(every)) {
		trouble.Note(ctx, pass(ctx))
	}
}

func (r *rounds) keepCarrying(ctx context.Context) {
	trouble := r.trouble("carrying verdicts to Redis")
	for pause := soonest; service.Sleep(ctx, soonest); {
		trouble.Note(ctx, r.rows.eachPage(ctx, fresh, func(page []order.Verdict) error {
			done, err := r.carry(ctx, page)
			return cmp.Or(r.rows.markCarried(ctx, done), err)
		}))
		select {
		case <-r.expected:
			pause = soonest
		case <-time.After(pause):
			pause = min(2*pause, idle)
		case <-ctx.Done():
		}
	}
}

// carry returns the verdicts that Redis has followed, and the first error of the others.
func (r *rounds) carry(ctx context.Context, verdicts []order.Verdict) (done []order.Verdict, first error) {
	for i, err := range r.orders.Carry(ctx, r.set, verdicts) {
		if err == nil {
			done = append(done, verdicts[i])
		}
		first = cmp.Or(first, err)
	}
	return done, first
}

// oppose gives the verdict against each of a shard's pinned holds that is overdue or cancelled.
func (r *rounds) oppose(ctx context.Context, sh *shard.Shard) error {
	for skip := 0; ; skip += shard.BatchWeight {
		contested, more, err := r.orders.Contested(ctx, sh, skip)
		if err != nil || len(contested) == 0 {
			return err
		}
		verdicts := make([]order.Verdict, len(contested))
		for i, p := range contested {
			verdicts[i] = order.Verdict{Pinned: p, State: record.Expired}
			if p.Hold.Pin == record.PinCancel {
				verdicts[i].State = record.Cancelled
			}
		}
		err = r.rows.oppose(ctx, verdicts)
		r.expected.Raise()
		if err != nil || !more {
			return err
		}
	}
}

// prune deletes the verdicts whose outcome the ledger has booked.
//
// Redis may have lost that outcome before it was booked, so each verdict is carried once
// more. Its event then lies before the state that is read next, unless a restore came between.
func (r *rounds) prune(ctx context.Context) error {
	return r.rows.eachPage(ctx, carried, func(page []order.Verdict) error {
		before, unreadable := r.set.Snapshots(ctx)
		done, err := r.carry(ctx, page)
		if err := cmp.Or(unreadable, err); err != nil {
			return err
		}
		after, err := r.set.Snapshots(ctx)
		if err != nil {
			return err
		}
		unbooked := map[string]bool{}
		for i, sh := range r.set.All {
			if before[i].Shard.Epoch != after[i].Shard.Epoch {
				return nil
			}
			if err := r.awaitBooking(ctx, sh, after[i].Shard, unbooked); err != nil {
				return err
			}
		}
		return r.rows.remove(ctx, slices.DeleteFunc(done, func(v order.Verdict) bool { return unbooked[v.Name] }))
	})
}

// awaitBooking waits until the ledger has had a shard's events up to a state, and
// notes the orders that have a dead letter.
func (r *rounds) awaitBooking(ctx context.Context, sh *shard.Shard, upTo record.ShardState, unbooked map[string]bool) error {
	waiting, cancel := context.WithTimeout(ctx, bookingWait)
	defer cancel()
	if err := journal.AwaitDelivery(waiting, sh, r.consumer, upTo); err != nil {
		return err
	}
	dead, err := journal.DeadEvents(ctx, sh)
	for _, e := range dead {
		unbooked[record.OrderName(e.Buyer, e.OrderID)] = true
	}
	return err
}
