package service

import (
	"context"
	"time"
)

// Sleep waits for d, and returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Signal wakes one waiter without ever blocking the sender. Signals that
// nobody has taken yet count as one.
type Signal chan struct{}

// NewSignal returns a Signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise wakes the waiter, now or when it next looks. A nil Signal ignores it.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Until looks at done every few milliseconds, and returns false if ctx ends first.
func Until(ctx context.Context, done func() bool) bool {
	for !done() {
		if !Sleep(ctx, 5*time.Millisecond) {
			return done()
		}
	}
	return true
}
