package cache

import (
	"context"
	"time"

	"github.com/shopcache/shopcache/internal/service"
)

const (
	// minRenewPause is the least time between two attempts to renew one local copy.
	minRenewPause = 5 * time.Millisecond
	// maxRefreshPause is the longest that a refresh which came to nothing holds up the next.
	maxRefreshPause = time.Second
)

// HotKeys knows which keys are read most. A *hotkey.Detector is one. It gets keys
// as [Config.Key] spells them, so each Loader needs its own. Both methods run
// inside reads, and must be quick.
type HotKeys interface {
	// Record counts one read.
	Record(key string)
	// IsHot reports whether a key is worth refreshing before it expires.
	IsHot(key string) bool
}

func (l *Loader[K, V]) isHot(id string) bool {
	return l.cfg.HotKeys != nil && l.cfg.HotKeys.IsHot(l.keys.spelled(id))
}

// refreshAhead returns how long before its expiry a row is refreshed if it is hot.
// That leaves room for two average loads, and for a first half of life without one.
func (l *Loader[K, V]) refreshAhead(key K, r *row[V]) time.Duration {
	if l.cfg.HotKeys == nil {
		return 0
	}
	var reportedByTheLoad error
	defer service.Recover(&reportedByTheLoad, "TTLFor")
	life, _ := l.cfg.freshRange(key, *r)
	load := time.Duration(l.counters.loadTime.Load() / max(l.counters.loads.Load(), 1))
	return min(max(life/aheadShare, 2*load), life/2)
}

// renew replaces the local copy of a hot key, behind its readers, before the copy
// or the entry in Redis runs out. If that fails, a later hit tries again.
func (l *Loader[K, V]) renew(ctx context.Context, key K, c *localCopy[V], now time.Duration) {
	due := c.renewAt.Load()
	next := now + max((c.expires-now)/4, minRenewPause)
	if int64(now) >= due && l.cfg.HotKeys.IsHot(c.spelled) && c.renewAt.CompareAndSwap(due, int64(next)) {
		l.refresh(ctx, []*flight[K, V]{{key: l.custody.key(key), id: l.keys.id(c.spelled)}})
	}
}

// pauseAfter returns how long a key rests if the refresh that a read found due comes
// to nothing. Otherwise each Redis hit on a fresh entry would try a failing source.
func (l *Loader[K, V]) pauseAfter(hit *flight[K, V]) time.Duration {
	if hit.outcome.origin != fromRedis {
		return 0
	}
	return min((hit.outcome.copy.expires-time.Since(l.local.started))/4, maxRefreshPause)
}
