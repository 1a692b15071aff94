package lock

import (
	"cmp"
	"context"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/roll"
)

// MaxPendingReleases bounds the releases that wait for a retry.
const MaxPendingReleases = maxPendingReleases

// Listening reports whether hand-offs can be heard.
func (l *Locker) Listening() bool { return l.servers[0].subscriber.State() == link.Live }

// Remembered counts the locks, waiters and releases that the Locker keeps in memory.
func (l *Locker) Remembered() int {
	n := int(l.Stats().Held)
	for _, s := range l.servers {
		n += s.pending.size()
	}
	l.waiters.mu.Lock()
	defer l.waiters.mu.Unlock()
	return n + len(l.waiters.byOwner)
}

// Unanswered counts the requests that a majority did not wait for.
func (l *Lock) Unanswered() int32 { return l.claim.unanswered.Load() }

// RenewLate is a renewal that found the lock alive, and then stalled until now.
func (l *Lock) RenewLate(ctx context.Context) (bool, error) {
	return l.name.locker.backend.renew(ctx, l.claim, l.token)
}

// Digest names the script of a kind of call.
func Digest(kind string) string {
	return map[string]*command.Script{
		"acquire": acquireScript, "release": releaseScript, "renew": renewScript, "restore": restoreScript,
	}[kind].Digest()
}

// AwaitEnrolment waits until the first check-in is over, so that it repeats no call that a test counts.
func (l *Locker) AwaitEnrolment(ctx context.Context) error {
	s := l.servers[0]
	layout, err := s.Refresh(ctx)
	for _, primary := range layout {
		err = cmp.Or(err, s.AwaitTrust(ctx, s.KeyOn(primary)))
	}
	return err
}

// HoldAfterAHandBack is an acquisition that got its grant, and stalled while the locks were handed back.
func (l *Locker) HoldAfterAHandBack(ctx context.Context, key string) error {
	g, _, err := single{l, l.servers[0]}.contend(ctx, l.newClaim(key), nil)
	if err != nil {
		panic(err)
	}
	l.beginHandBack(roll.Loss{})
	_, err = l.hold(ctx, lockName{l, key}, g)
	return err
}
