package lock

import (
	"errors"
	"fmt"

	"github.com/shopcache/shopcache/internal/errs"
)

var (
	// ErrHeld is from TryAcquire: someone else has the lock, or is waiting for it.
	ErrHeld = errors.New("lock: held by another")
	// ErrNotHeld is from Release and Do: the lock was lost before. It is also the
	// cause of a lost lock's context.
	ErrNotHeld = errors.New("lock: not held any more")
	// ErrQueueFull is from Acquire: 10,000 others are waiting for this key.
	ErrQueueFull = errs.New(fmt.Sprintf("lock: the queue is full at %d waiters", maxQueue), errs.ErrUnavailable)
	// ErrUnavailable means that Redis, its replicas or a majority of the servers did
	// not answer, or refused, or may evict locks; it wraps the cause. Whatever
	// the call may have taken is released in the background.
	ErrUnavailable = errs.New("lock: unavailable", errs.ErrUnavailable)
	// ErrInvalid means that an argument or the Config was refused.
	ErrInvalid = errs.New("lock: invalid argument", errs.ErrInvalid)
	// ErrClosed is returned by calls after Close, and by those that it cuts short.
	ErrClosed = errs.New("lock: closed", errs.ErrClosed)

	errNoFunction  = errs.Wrapf(ErrInvalid, "the function is nil")
	errLostToClose = errs.Wrap(ErrNotHeld, ErrClosed)
)
