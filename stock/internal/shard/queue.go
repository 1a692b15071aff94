package shard

import (
	"context"
	"time"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/stock/internal/fault"
)

const (
	// BatchWeight is the most calls in a batch, or lines of new orders.
	BatchWeight = 255
	// A script costs as much as some fifteen orders, so one batch at a time costs Redis
	// least. But Redis then rests while we hand out its answers, and we rest while it works.
	// So another goes out once it weighs ripeWeight, or has waited for batchPatience.
	// Changes wait for a full batch: each takes two scripts, and expiries come by the thousand.
	ripeWeight    = 96
	eagerBatches  = 1
	batchPatience = 5 * time.Millisecond
	maxInFlight   = 4
	maxWaiting    = 256
)

func newQueue[In, Out any](f *Finder, ripe int, send func(context.Context, []In) ([]Out, error)) *batch.Queue[In, Out] {
	return batch.New(batch.Config[In, Out]{
		Send: send, Timeout: f.Config.RedisTimeout, Senders: f.Service,
		MaxWeight: BatchWeight, Ripe: ripe, Eager: eagerBatches, Patience: batchPatience,
		MaxInFlight: maxInFlight, MaxWaiting: maxWaiting,
	})
}

// NewSerialQueue returns a queue for work of several round trips. It runs one batch at
// a time, so each item is served by a run that began after it was added.
func NewSerialQueue[In, Out any](f *Finder, run func(context.Context, []In) ([]Out, error)) *batch.Queue[In, Out] {
	send := func(ctx context.Context, items []In) ([]Out, error) { return run(fault.WithOwnDeadline(ctx), items) }
	return batch.New(batch.Config[In, Out]{
		Send: send, Timeout: 4 * f.Config.RedisTimeout, Senders: f.Service,
		MaxWeight: 1 << 12, Eager: 1, MaxInFlight: 1, MaxWaiting: 16,
	})
}

// Await returns an item's result. If ctx ends first, the error says whether the item had left.
func Await[In, Out any](ctx context.Context, ticket batch.Ticket[In, Out]) (Out, error) {
	if !ticket.Ready(ctx) {
		var none Out
		return none, abandoned(ctx, ticket.Withdraw())
	}
	out, err := ticket.Wait(ctx)
	return out, fault.Classify(err)
}

// abandoned is the error for an item whose caller's ctx ended before its result came.
func abandoned(ctx context.Context, withdrawn bool) error {
	if withdrawn {
		return fault.Ended(ctx)
	}
	return errs.Wrap(fault.ErrOutcomeUnknown, fault.WhyEnded(ctx))
}
