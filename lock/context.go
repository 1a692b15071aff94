package lock

import (
	"context"
	"errors"
)

// lockContext takes its end from the lock, and its values from the caller.
type lockContext struct {
	context.Context
	values context.Context
	lock   *Lock
	// follow, if set, ends the context if the caller's has ended.
	follow func()
}

func (c *lockContext) Value(key any) any {
	if name, ok := key.(lockName); ok && name == c.lock.name {
		return c.lock
	}
	if value := c.values.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key) // how package context finds the cause
}

// Err has the lease look at the clock first, since a paused process may get here before its timers.
func (c *lockContext) Err() error {
	_ = c.lock.lease.Err()
	if c.follow != nil {
		c.follow()
	}
	return c.Context.Err()
}

// contextWithin returns the lock's context, ending with ctx too. It descends from
// the lock's, so that it has ended by the time that one has.
func (l *Lock) contextWithin(ctx context.Context) (context.Context, context.CancelFunc) {
	work, cancel := context.WithCancelCause(&l.ctx)
	stopDeadline := context.CancelFunc(func() {})
	deadline, timed := ctx.Deadline()
	if timed {
		work, stopDeadline = context.WithDeadline(work, deadline)
	}
	// Err calls this too, so it is never behind ctx, which may be another lock's.
	follow := func() {
		err := ctx.Err()
		expired := timed && errors.Is(err, context.DeadlineExceeded) // work has the same deadline
		if err != nil && !expired {
			cancel(context.Cause(ctx))
		}
	}
	stop := context.AfterFunc(ctx, follow)
	return &lockContext{Context: work, values: l.ctx.values, lock: l, follow: follow}, func() {
		stop()
		stopDeadline()
		cancel(nil)
	}
}

// Token returns the fencing token of the lock on key that ctx stems from, as the
// ctx that Do passes does. It returns 0 if there is none, or it is shared.
func (l *Locker) Token(ctx context.Context, key string) int64 {
	if lock, ok := ctx.Value(lockName{l, key}).(*Lock); ok {
		return lock.Token()
	}
	return 0
}
