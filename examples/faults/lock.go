package main

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shopcache/shopcache/lock"
)

const (
	// lockHold starts with Acquire. N is the token, and Inner the stretch in which the
	// holder saw its context alive, which is empty if it never did.
	lockHold = "lock.hold"
	// lockShare is the same for a shared lock. It has no token, and M is its limit.
	lockShare = "lock.share"
	lockTTL   = time.Second

	semaphoreLimit, readersLimit = 2, 10_000
	readKey, semaphoreKey        = "c", "d" // the first has writers too
)

var lockKeys = []string{"a", "b", readKey, semaphoreKey}

func lockSlot(key string) uint16 { return slotOf(key) }

func openLock(a *app) error {
	locks, err := lock.New(a.client, lock.Config{Name: "locks", TTL: lockTTL, Logger: a.logger})
	if err != nil {
		return err
	}
	a.parts = append(a.parts, locks)
	holders := func(copies int, shared lock.Shared, o op) {
		a.work(copies, 50*time.Millisecond, func(ctx context.Context, random *rand.Rand) { hold(ctx, a, shared, o, random) })
	}
	holders(1, locks.Readers(), op{Kind: lockShare, Key: readKey, M: readersLimit})
	holders(2, locks.Semaphore(semaphoreLimit), op{Kind: lockShare, Key: semaphoreKey, M: semaphoreLimit})
	a.work(1, 50*time.Millisecond, func(ctx context.Context, random *rand.Rand) { runJob(ctx, a, locks, random) })
	for _, key := range lockKeys {
		if key != semaphoreKey {
			holders(1, locks.Semaphore(1), op{Kind: lockHold, Key: key})
		}
		a.probes = append(a.probes, func(ctx context.Context) error {
			return locks.Do(ctx, key+a.newID(), func(context.Context) error { return nil })
		})
	}
	return nil
}

// hold keeps a lock for a moment, or now and then for longer than its TTL.
func hold(ctx context.Context, a *app, locks lock.Shared, o op, random *rand.Rand) {
	length, acquire := 30*time.Millisecond, locks.Acquire
	if dice := random.IntN(16); dice == 0 {
		length = 5 * lockTTL / 2
	} else if dice < 4 {
		acquire = locks.TryAcquire
	}
	o = a.call(o)
	held, err := acquire(ctx, o.Key)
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

// checkShares looks at the moment at which each holder began, since only then does their number rise.
func checkShares(r *report) {
	within := r.promise("lock: a semaphore has no more holders than its limit", "holds")
	apart := r.promise("lock: readers and a writer exclude each other", "holds")
	all := byKey(r.of(lockHold, lockShare))
	for key, promise := range map[string]*tally{semaphoreKey: within, readKey: apart} {
		holds := slices.DeleteFunc(all[key], func(h op) bool { return h.Inner.End == 0 })
		slices.SortFunc(holds, func(a, b op) int { return cmp.Compare(a.Inner.Start, b.Inner.Start) })
		var inside []op
		for _, h := range holds {
			inside = append(slices.DeleteFunc(inside, func(other op) bool { return other.Inner.End < h.Inner.Start }), h)
			crowded := slices.ContainsFunc(inside, func(other op) bool { return int64(len(inside)) > max(other.M, 1) })
			promise.judge(!crowded, false, "%v held it at once", inside)
		}
	}
}
