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

// siftParts is how many parts a batch that failed is split into.
const siftParts = 8

// effort decides when a run of calls to the Database gives up.
type effort struct {
	patience int           // how many calls may fail in a row
	timeout  time.Duration // how long they may take together

	failures int
	wasted   time.Duration
	worked   bool  // a call has succeeded
	gaveUp   error // the last call's error, once no more are to be made
}

func (s *Store) newEffort(patience int) *effort {
	return &effort{patience: patience, timeout: s.cfg.DatabaseTimeout}
}

func (e *effort) note(ctx context.Context, err error, took time.Duration) {
	if err == nil {
		e.patience, e.worked = fullPatience, true
		e.failures, e.wasted = 0, 0
		return
	}
	e.failures++
	e.wasted += took
	network, ok := errors.AsType[*net.OpError](err)
	unreachable := ok && network.Op == "dial"
	if unreachable || ctx.Err() != nil || e.failures >= e.patience || e.wasted >= e.timeout {
		e.gaveUp = err
	}
}

// sift makes one call for all the carts. If that fails it makes one for each part
// of them, and so on down to single carts, until the effort gives up. It reports to
// failed each cart that failed alone, and the carts of a call that got no answer.
// It changes the order of carts.
func sift[T any](ctx context.Context, e *effort, carts []T, call func([]T) error, failed func(T, error)) {
	if e.gaveUp != nil || len(carts) == 0 {
		return
	}
	began := time.Now()
	err := call(carts)
	took := time.Since(began)
	e.note(ctx, err, took)
	switch {
	case err == nil:
	case len(carts) == 1 || took >= e.timeout:
		for _, cart := range carts {
			failed(cart, err)
		}
	default:
		for _, part := range split(carts) {
			sift(ctx, e, part, call, failed)
		}
	}
}

// split deals carts into parts that each fit a batch. It shuffles them first, since
// the carts that a database refuses often have similar owners, or the same age.
func split[T any](carts []T) [][]T {
	rand.Shuffle(len(carts), func(i, j int) { carts[i], carts[j] = carts[j], carts[i] })
	size := (len(carts) + siftParts - 1) / siftParts
	return slices.Collect(slices.Chunk(carts, min(max(size, 1), databaseBatch)))
}
