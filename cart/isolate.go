package cart

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"time"
)

// An error from the Database does not say whether it is down or refuses one cart
// of the batch. Only smaller calls can tell, so these bound the calls that may fail
// in a row before it counts as down.
const (
	// roundPatience is for the background flusher, whose next round goes on from there.
	roundPatience = 16
	// loadPatience is for one batch of restores.
	loadPatience = 64
	// fullPatience is for Flush and Check, and for all once the database has taken a call.
	fullPatience = 1000
)

// splitParts is how many parts a batch that failed is split into.
const splitParts = 8

// budget is an error budget: it decides when a run of calls to the Database gives up.
type budget struct {
	patience int           // how many calls may fail in a row
	timeout  time.Duration // how long they may take together

	failures int
	wasted   time.Duration
	worked   bool  // a call has succeeded
	gaveUp   error // the last call's error, once no more are to be made
}

func (s *Store) newBudget(patience int) *budget {
	return &budget{patience: patience, timeout: s.cfg.DatabaseTimeout}
}

func (b *budget) note(ctx context.Context, err error, took time.Duration) {
	if err == nil {
		b.patience, b.worked = fullPatience, true
		b.failures, b.wasted = 0, 0
		return
	}
	b.failures++
	b.wasted += took
	network, ok := errors.AsType[*net.OpError](err)
	unreachable := ok && network.Op == "dial"
	if unreachable || ctx.Err() != nil || b.failures >= b.patience || b.wasted >= b.timeout {
		b.gaveUp = err
	}
}

// isolate makes one call for all the carts. If that fails it makes one for each part
// of them, and so on down to single carts, until the budget is spent. It reports to
// failed each cart that failed alone, and the carts of a call that got no answer.
// It changes the order of carts.
func isolate[T any](ctx context.Context, b *budget, carts []T, call func([]T) error, failed func(T, error)) {
	if b.gaveUp != nil || len(carts) == 0 {
		return
	}
	began := time.Now()
	err := call(carts)
	took := time.Since(began)
	b.note(ctx, err, took)
	switch {
	case err == nil:
	case len(carts) == 1 || took >= b.timeout:
		for _, cart := range carts {
			failed(cart, err)
		}
	default:
		for _, part := range split(carts) {
			isolate(ctx, b, part, call, failed)
		}
	}
}

// split deals carts into parts that each fit a batch. It shuffles them first, since
// the carts that a database refuses often have similar owners, or the same age.
func split[T any](carts []T) [][]T {
	rand.Shuffle(len(carts), func(i, j int) { carts[i], carts[j] = carts[j], carts[i] })
	size := (len(carts) + splitParts - 1) / splitParts
	return slices.Collect(slices.Chunk(carts, min(max(size, 1), databaseBatch)))
}
