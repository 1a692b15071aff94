package lock

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/lease"
)

// Lock is a held lock. It is safe for concurrent use. The nil Lock of a failed
// acquisition acts as one that was lost: its context has ended, its token is 0, and
// Release returns ErrNotHeld.
type Lock struct {
	name  lockName
	kind  kind // the outermost Lock's
	token int64
	lease *lease.Keeper // the outermost Lock's
	ctx   lockContext

	claim  *claim             // of an outermost Lock
	waited bool               // likewise
	outer  *Lock              // of a nested one
	end    context.CancelFunc // likewise

	lastRenewal atomic.Pointer[error] // its result, which tells the log why the lock was lost

	turnOnce sync.Once
	turn     chan struct{} // has an element while a nested Lock has the turn
	hasTurn  bool          // of its outer Lock

	releaseOnce sync.Once
	releaseErr  error
}

// lockName is also the key under which a context carries its Lock.
type lockName struct {
	locker *Locker
	key    string
}

// noteRenewal keeps the result that says most: a refusal rather than a later timeout.
func (l *Lock) noteRenewal(err error) {
	last := l.lastRenewal.Load()
	vague := errors.Is(err, context.DeadlineExceeded) && last != nil && *last != nil
	if !vague && !errors.Is(err, context.Canceled) { // which only says that the lock has ended
		l.lastRenewal.Store(&err)
	}
}

// Context ends when the lock is released or lost, and always before its lease can have run out.
// After a loss its cause is ErrNotHeld. It has the values of Acquire's ctx, but not its deadline.
func (l *Lock) Context() context.Context {
	if l == nil {
		ctx, end := context.WithCancelCause(context.Background())
		end(ErrNotHeld)
		return ctx
	}
	return &l.ctx
}

// Token returns the fencing token, which is higher than that of every earlier
// holder of this key. Have the database refuse a write whose token is lower than
// the last it saw. A nested Lock has the token of its outer one.
//
// A [Shared] lock has the token 0, which a fence refuses: its holders are not in any order.
func (l *Lock) Token() int64 {
	if l == nil || l.kind.limit > 1 {
		return 0
	}
	return l.token
}

// Release ends the lock's context, and those of the Locks nested in it, and lets
// the next waiter in. It works with a ctx that has ended, and is bounded by
// RedisTimeout instead.
//
// It returns ErrNotHeld if the lock had been lost, and ErrUnavailable if Redis has
// yet to confirm. A second call does nothing, and returns what the first did.
func (l *Lock) Release(ctx context.Context) error {
	if l == nil {
		return ErrNotHeld
	}
	l.releaseOnce.Do(func() {
		if l.outer != nil {
			l.releaseErr = l.releaseNested()
		} else {
			l.releaseErr = l.releaseOutermost(context.WithoutCancel(ctx))
		}
	})
	return l.releaseErr
}

func (l *Lock) releaseOutermost(ctx context.Context) error {
	locker := l.name.locker
	if !locker.svc.Enter() {
		l.lease.End(errLostToClose)
		return errLostToClose
	}
	defer locker.svc.Leave()

	l.lease.End(context.Canceled)
	lost := context.Cause(l.lease)
	if !errors.Is(lost, ErrNotHeld) {
		lost = nil
	}
	if !locker.forget(l) {
		return lost
	}
	if lost != nil {
		locker.noteLoss(l)
		locker.releaseLater(l.claim)
		return lost
	}
	held, err := locker.backend.release(ctx, l.claim)
	if err == nil && !held {
		locker.noteLoss(l)
		return ErrNotHeld
	}
	if err != nil && locker.svc.Closing.Err() != nil {
		return errs.Wrap(ErrClosed, err)
	}
	return err
}
