package lock

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/shopcache/shopcache/internal/redis/lease"
)

// Acquire waits for a lock, in order of arrival. A key has 1 to 1,024 bytes. ctx
// bounds only the wait: the lock lasts until it is released or lost. One that is never
// released is renewed until Close.
//
// It returns ErrUnavailable after three failed attempts. A waiter that has a place sits
// out an outage of one TTL, and any waiter sits out the pause that follows a failover.
//
// With a ctx derived from this key's [Lock.Context], the acquisition nests, and
// needs no Redis. Nested acquisitions from one Lock take turns. Inside a [Shared] lock it
// would wait for itself, and returns ErrInvalid.
func (l *Locker) Acquire(ctx context.Context, key string) (*Lock, error) {
	return l.acquire(ctx, key, exclusive, true)
}

// TryAcquire is Acquire without the wait. It returns ErrHeld if the lock is held,
// or if others are waiting for it.
func (l *Locker) TryAcquire(ctx context.Context, key string) (*Lock, error) {
	return l.acquire(ctx, key, exclusive, false)
}

// Do runs fn under a lock, and releases it even if fn panics. fn's context ends
// when ctx does or the lock is lost. If it was lost, the error matches ErrNotHeld
// as well as fn's own.
func (l *Locker) Do(ctx context.Context, key string, fn func(ctx context.Context) error) error {
	return l.Semaphore(1).Do(ctx, key, fn)
}

// run calls fn, and then releases the lock.
func (l *Lock) run(ctx context.Context, fn func(ctx context.Context) error) (err error) {
	defer func() {
		// Other errors say nothing about the work, and the release is retried in the background.
		releaseErr := l.Release(ctx)
		if errors.Is(releaseErr, ErrNotHeld) {
			err = errors.Join(err, releaseErr)
		}
	}()
	work, cancel := l.contextWithin(ctx)
	defer cancel()
	return fn(work)
}

func (l *Locker) acquire(ctx context.Context, key string, k kind, wait bool) (*Lock, error) {
	if !l.svc.Enter() {
		return nil, ErrClosed
	}
	defer l.svc.Leave()
	lock, err := l.nestOrTake(ctx, key, k, wait)
	if err != nil && l.svc.Closing.Err() != nil {
		// Close also shows as a nested wait's ended ctx, or as a Redis call that was cut short.
		return nil, ErrClosed
	}
	return lock, err
}

func (l *Locker) nestOrTake(ctx context.Context, key string, k kind, wait bool) (*Lock, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	name := lockName{l, strings.Clone(key)} // the Lock outlives the call, and the caller may reuse the key's bytes
	for outer, _ := ctx.Value(name).(*Lock); outer != nil; outer = outer.outer {
		lock, err := outer.nest(ctx, k, wait)
		if lock != nil || err != nil {
			return lock, err
		}
	}

	began := time.Now()
	l.counters.waiting.Add(1)
	lock, err := l.backend.acquire(ctx, name, k, wait)
	l.counters.waiting.Add(-1)
	if errors.Is(err, ErrHeld) {
		l.counters.refused.Add(1)
	}
	if err != nil {
		return nil, err
	}
	l.counters.acquired.Add(1)
	l.counters.acquisitions.Since(ctx, began)
	if lock.waited {
		l.counters.contended.Add(1)
		l.counters.waitTime.Add(int64(time.Since(began)))
	}
	return lock, nil
}

// hold turns a grant into a Lock that renews itself. If it fails, the claim is the caller's to give up.
func (l *Locker) hold(ctx context.Context, name lockName, g grant) (*Lock, error) {
	lock := &Lock{name: name, kind: g.claim.kind, claim: g.claim, token: g.token, waited: g.waited}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		return nil, ErrClosed
	}
	if l.handBacks.Load() != g.handBacks {
		return nil, errOvertaken
	}
	lock.lease = lease.Keep(context.Background(), lease.Terms{
		TTL: l.cfg.TTL, Sent: g.sent, First: g.lasts, Lost: ErrNotHeld,
		Renew: func(ctx context.Context) (bool, error) {
			held, err := l.backend.renew(ctx, g.claim, g.token)
			lock.noteRenewal(err)
			return held, err
		},
		OnLost: func() { l.lose(lock) },
	})
	lock.ctx = lockContext{Context: lock.lease, values: context.WithoutCancel(ctx), lock: lock}
	l.held[lock] = true
	return lock, nil
}

// lose clears up after a lock whose lease has ended, unless Release or Close does.
func (l *Locker) lose(lock *Lock) {
	if errors.Is(context.Cause(lock.lease), ErrNotHeld) && l.forget(lock) {
		l.noteLoss(lock)
		l.releaseLater(lock.claim) // the lease may stand for a moment yet
	}
}

// forget reports whether the lock was still listed. Whoever it was true for releases it.
func (l *Locker) forget(lock *Lock) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	listed := l.held[lock]
	delete(l.held, lock)
	return listed
}

func (l *Locker) noteLoss(lock *Lock) {
	l.counters.lost.Add(1)
	logger := l.logger
	if err := lock.lastRenewal.Load(); err != nil && *err != nil {
		logger = logger.With("error", *err)
	}
	logger.WarnContext(lock.ctx.values, "a lock was lost", "key", lock.name.key, "token", lock.token)
}
