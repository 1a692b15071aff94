package lock

import (
	"context"

	"github.com/shopcache/shopcache/internal/redis/link"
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
