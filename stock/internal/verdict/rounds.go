package verdict

import (
	"cmp"
	"context"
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

// Start begins the rounds, which go on until the store is closed. The finder must have found
// the store. Each round can be repeated, and by any number of instances at once.
func (c *Court) Start() {
	svc := c.finder.Service
	ctx := svc.Closing
	for _, sh := range c.set().All {
		svc.Go(func() {
			c.trouble("ending pinned holds").Repeat(ctx, idle, func(ctx context.Context) error { return c.oppose(ctx, sh) })
		})
	}
	svc.Go(func() { c.trouble("deleting old verdicts").Repeat(ctx, pruneEvery, c.prune) })
	svc.Go(func() { c.keepCarrying(ctx) })
}

// Flush carries the verdicts that have committed since the last pass.
func (c *Court) Flush(ctx context.Context) error {
	return c.rows().eachPage(ctx, fresh, func(page []order.Verdict) error {
		done, err := c.carry(ctx, page)
		return cmp.Or(c.rows().markCarried(ctx, done), err)
	})
}

func (c *Court) trouble(work string) *service.Trouble {
	return service.TroubleWith(c.finder.Config.Logger, work)
}

func (c *Court) keepCarrying(ctx context.Context) {
	trouble := c.trouble("carrying verdicts to Redis")
	for pause := soonest; service.Sleep(ctx, soonest); {
		trouble.Note(ctx, c.Flush(ctx))
		select {
		case <-c.expected:
			pause = soonest
		case <-time.After(pause):
			pause = min(2*pause, idle)
		case <-ctx.Done():
		}
	}
}

// carry returns the verdicts that Redis has followed, and the first error of the others.
func (c *Court) carry(ctx context.Context, verdicts []order.Verdict) (done []order.Verdict, first error) {
	for i, err := range c.orders.Carry(ctx, c.set(), verdicts) {
		if err == nil {
			done = append(done, verdicts[i])
		}
		first = cmp.Or(first, err)
	}
	return done, first
}

// oppose gives the verdict against each of a shard's pinned holds that is overdue or cancelled.
func (c *Court) oppose(ctx context.Context, sh *shard.Shard) error {
	for skip := 0; ; skip += shard.BatchWeight {
		contested, more, err := c.orders.Contested(ctx, sh, skip)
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
		err = c.rows().oppose(ctx, verdicts)
		c.expected.Raise()
		if err != nil || !more {
			return err
		}
	}
}

// prune deletes the verdicts whose outcome the ledger has booked.
//
// Redis may have lost that outcome before it was booked, so each verdict is carried once
// more. Its event then lies before the state that is read next, unless a restore came between.
func (c *Court) prune(ctx context.Context) error {
	return c.rows().eachPage(ctx, carried, func(page []order.Verdict) error {
		before, unreadable := c.set().Snapshots(ctx)
		done, err := c.carry(ctx, page)
		if err := cmp.Or(unreadable, err); err != nil {
			return err
		}
		after, err := c.set().Snapshots(ctx)
		if err != nil {
			return err
		}
		unbooked := map[string]bool{}
		for i, sh := range c.set().All {
			if before[i].Shard.Epoch != after[i].Shard.Epoch {
				return nil
			}
			if err := c.awaitBooking(ctx, sh, after[i].Shard, unbooked); err != nil {
				return err
			}
		}
		return c.rows().remove(ctx, slices.DeleteFunc(done, func(v order.Verdict) bool { return unbooked[v.Name] }))
	})
}

// awaitBooking waits until the ledger has had a shard's events up to a state, and
// notes the orders that have a dead letter.
func (c *Court) awaitBooking(ctx context.Context, sh *shard.Shard, upTo record.ShardState, unbooked map[string]bool) error {
	waiting, cancel := context.WithTimeout(ctx, bookingWait)
	defer cancel()
	if err := journal.AwaitDelivery(waiting, sh, c.consumer, upTo); err != nil {
		return err
	}
	dead, err := journal.DeadEvents(ctx, sh)
	for _, e := range dead {
		unbooked[record.OrderName(e.Buyer, e.OrderID)] = true
	}
	return err
}
