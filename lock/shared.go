package lock

import (
	"context"
	"strconv"

	"github.com/shopcache/shopcache/internal/errs"
)

// maxHolders is the highest limit that lua/lock.lua can store.
const maxHolders = 10_000

// kind is what an acquisition asks for. Redis knows only the limit.
type kind struct {
	limit int  // on the key's holders while this one is among them
	reads bool // it is from Readers
	job   bool // it is from Once
}

var exclusive = kind{limit: 1}

// suffix ends the name of an owner.
func (k kind) suffix() string {
	if k.limit == 1 {
		return "/x"
	}
	return "/s" + strconv.Itoa(k.limit)
}

// Shared acquires locks that several can hold at once. They have the Locker's keys and wait
// in the same queues, so [Locker.Acquire] of a key excludes all who share it. They are
// renewed, lost and handed back as any lock is, but have no fencing token.
//
// No holder ever has more company than its own limit allows. So if callers name different
// limits for a key, the lowest among the holders and the next waiter counts.
//
// A Shared is a small value that needs no closing, and is safe for concurrent use.
type Shared struct {
	locker *Locker
	kind   kind
}

// Semaphore lets up to limit callers hold a key at once, over all instances. The limit is
// 1 to 10,000, and with any other the calls return ErrInvalid. A limit of 1 is the plain lock.
//
// Nested acquisitions take turns on the outer one's share. For a second share, use a ctx
// that does not stem from the first.
func (l *Locker) Semaphore(limit int) Shared { return Shared{l, kind{limit: limit}} }

// Readers is the reading side of a read-write lock, whose writers use [Locker.Acquire]. Up
// to 10,000 read at once. Those who come after a waiting writer wait for it, so it cannot starve.
//
// A reader or a writer can nest a read. A reader cannot become a writer: that gives ErrInvalid.
func (l *Locker) Readers() Shared { return Shared{l, kind{limit: maxHolders, reads: true}} }

// Acquire is [Locker.Acquire] for a share of the lock.
func (s Shared) Acquire(ctx context.Context, key string) (*Lock, error) {
	return s.acquire(ctx, key, true)
}

// TryAcquire is Acquire without the wait. It returns ErrHeld if there is no room, or if
// others are waiting for it.
func (s Shared) TryAcquire(ctx context.Context, key string) (*Lock, error) {
	return s.acquire(ctx, key, false)
}

// Do is [Locker.Do] for a share of the lock.
func (s Shared) Do(ctx context.Context, key string, fn func(ctx context.Context) error) error {
	if fn == nil {
		return errNoFunction
	}
	lock, err := s.Acquire(ctx, key)
	if err != nil {
		return err
	}
	return lock.run(ctx, fn)
}

func (s Shared) acquire(ctx context.Context, key string, wait bool) (*Lock, error) {
	if s.kind.limit < 1 || s.kind.limit > maxHolders {
		return nil, errs.Wrapf(ErrInvalid, "the semaphore's limit is %d; it must be 1 to %d", s.kind.limit, maxHolders)
	}
	return s.locker.acquire(ctx, key, s.kind, wait)
}
