package main

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/shopcache/shopcache/lock"
)

const (
	// lockHold starts with Acquire. N is the token, and Inner the stretch in which the
	// holder saw its context alive, which is empty if it never did.
	lockHold = "lock.hold"
	lockTTL  = time.Second
)

var lockKeys = []string{"a", "b", "c", "d"}

func lockSlot(key string) uint16 { return slotOf(key) }

func openLock(a *app) error {
	locks, err := lock.New(a.client, lock.Config{Name: "locks", TTL: lockTTL, Logger: a.logger})
	if err != nil {
		return err
	}
	a.parts = append(a.parts, locks)
	for _, key := range lockKeys {
		a.work(1, 50*time.Millisecond, func(ctx context.Context, random *rand.Rand) { hold(ctx, a, locks, key, random) })
		a.probes = append(a.probes, func(ctx context.Context) error {
			return locks.Do(ctx, key+a.newID(), func(context.Context) error { return nil })
		})
	}
	return nil
}

// hold keeps a lock for a moment, or now and then for longer than its TTL.
func hold(ctx context.Context, a *app, locks *lock.Locker, key string, random *rand.Rand) {
	length, acquire := 30*time.Millisecond, locks.Acquire
	if dice := random.IntN(16); dice == 0 {
		length = 5 * lockTTL / 2
	} else if dice < 4 {
		acquire = locks.TryAcquire
	}
	o := a.call(op{Kind: lockHold, Key: key})
	held, err := acquire(ctx, key)
	if err != nil {
		return
	}
	o.N, o.Inner.Start = held.Token(), now()
	// The time is read first, so the context was alive at that time.
	for at := o.Inner.Start; held.Context().Err() == nil && o.Inner.End < o.Inner.Start+length; at = now() {
		o.Inner.End = at
		time.Sleep(10 * time.Millisecond)
	}
	a.end(o, outcome(held.Release(ctx), nil))
}

func checkLock(r *report) {
	alone := r.promise("lock: a holder's context ends before the next holder begins", "holds")
	rising := r.promise("lock: fencing tokens rise", "holds")
	for _, holds := range byKey(r.of(lockHold)) {
		var granted floor
		for _, h := range holds {
			granted.raise(h.Inner.Start, h.N)
		}
		for i, h := range holds {
			rising.judge(h.N > granted.before(h.Start), false, "token %d had been granted before %v", granted.before(h.Start), h)
			if h.Inner.End == 0 {
				continue
			}
			var rival op
			for _, later := range holds[i+1:] {
				if later.Start > h.Inner.End {
					break
				}
				if later.Inner.End != 0 && later.Inner.overlaps(h.Inner) {
					rival = later
				}
			}
			alone.judge(rival.N == 0, false, "%v beside %v", h, rival)
		}
	}
}
