// Package lease holds something in Redis for a limited time, renews it, and
// tells the holder before it can have run out.
package lease

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// retryEvery is the longest pause between failed renewals.
const retryEvery = 200 * time.Millisecond

// Terms describe a lease that has been granted.
type Terms struct {
	TTL time.Duration
	// Sent is when the request that got it left. Redis started counting no earlier.
	Sent time.Time
	// First is the length of the lease until its first renewal, if that is not TTL.
	First time.Duration
	// Renew extends the lease by TTL, and reports whether it was still held.
	Renew func(ctx context.Context) (bool, error)
	// Lost is the cause of the context's end if the lease is lost.
	Lost error
	// OnLost, if set, is called after that, unless End came first.
	OnLost func()
}

// Keeper is a context that ends before its lease can have run out. It runs no
// goroutine between renewals.
type Keeper struct {
	context.Context
	cancel context.CancelCauseFunc
	terms  Terms
	// safeFor is how long after terms.Sent the lease is sure to last.
	safeFor atomic.Int64

	mu    sync.Mutex
	timer *time.Timer
}

// Keep renews a lease until End is called, parent ends or the lease is lost.
func Keep(parent context.Context, terms Terms) *Keeper {
	k := &Keeper{terms: terms}
	k.Context, k.cancel = context.WithCancelCause(parent)
	first := cmp.Or(terms.First, terms.TTL)
	k.extend(terms.Sent, first)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.timer = time.AfterFunc(first/3-time.Since(terms.Sent), k.renew)
	return k
}

// extend leaves a tenth of the lease for clocks that run at different rates.
func (k *Keeper) extend(sent time.Time, length time.Duration) {
	k.safeFor.Store(int64(sent.Sub(k.terms.Sent) + length - length/10))
}

func (k *Keeper) left() time.Duration {
	return time.Duration(k.safeFor.Load()) - time.Since(k.terms.Sent)
}

// Err also looks at the clock, so a process that wakes from a pause learns the
// truth before its timers have run.
func (k *Keeper) Err() error {
	if k.left() <= 0 {
		k.cancel(k.terms.Lost)
	}
	return k.Context.Err()
}

// End stops renewing, and ends the context with the cause unless it has ended.
func (k *Keeper) End(cause error) {
	_ = k.Err()     // a lease that has run out was lost
	k.cancel(cause) // also waits for another goroutine that is ending derived contexts
	k.mu.Lock()
	defer k.mu.Unlock()
	k.timer.Stop()
}

// renew tries until it has an answer or time is up. The context ends on time
// even if Renew does not return.
func (k *Keeper) renew() {
	expiry := time.AfterFunc(k.left(), func() { k.cancel(k.terms.Lost) })
	defer expiry.Stop()
	defer func() {
		if k.terms.OnLost != nil && errors.Is(context.Cause(k.Context), k.terms.Lost) {
			k.terms.OnLost()
		}
	}()
	for k.Err() == nil {
		sent := time.Now()
		attempt, cancel := context.WithTimeout(k.Context, min(k.terms.TTL/4, max(k.left()/2, k.terms.TTL/20)))
		held, err := k.terms.Renew(attempt)
		cancel()
		switch {
		case err != nil:
			select {
			case <-k.Done():
			case <-time.After(min(k.terms.TTL/20, retryEvery) - time.Since(sent)):
			}
		case !held:
			k.cancel(k.terms.Lost)
		case k.Err() == nil: // an answer that comes after time is up revives nothing
			k.extend(sent, k.terms.TTL)
			k.mu.Lock()
			defer k.mu.Unlock()
			if k.Context.Err() == nil {
				k.timer.Reset(k.terms.TTL/3 - time.Since(sent))
			}
			return
		}
	}
}
