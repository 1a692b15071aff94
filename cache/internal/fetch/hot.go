package fetch

import (
	"context"
	"time"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/local"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// aheadShare is the last part of an entry's life, in which a hot key is refreshed: a fifth.
	aheadShare = 5
	// minRenewPause is the least time between two attempts to renew one local copy.
	minRenewPause = 5 * time.Millisecond
	// maxRefreshPause is the longest that a refresh which came to nothing holds up the next.
	maxRefreshPause = time.Second
)

// HotKeys knows which keys are read most.
type HotKeys interface {
	Record(key string)
	IsHot(key string) bool
}

func (f *Fetcher) isHot(id string) bool {
	return f.cfg.HotKeys != nil && f.cfg.HotKeys.IsHot(f.cfg.Keys.Spelled(id))
}

func (f *Fetcher) belongsInMemory(id string) bool { return !f.cfg.LocalHotOnly || f.isHot(id) }

// refreshAhead returns how long before its expiry a row is refreshed if it is hot.
// That leaves room for two average loads, and for a first half of life without one.
func (f *Fetcher) refreshAhead(key entry.Key, row entry.Row) time.Duration {
	if f.cfg.HotKeys == nil {
		return 0
	}
	var reportedByTheLoad error
	defer service.Recover(&reportedByTheLoad, "TTLFor")
	life, _ := f.cfg.Coder.FreshRange(key, row)
	return min(max(life/aheadShare, 2*f.source.averageLoad()), life/2)
}

// LocalHit counts a hit on a copy, and reports whether the caller is to Renew it. One
// caller is told so at a time. If that renewal fails, a later hit is told again.
func (f *Fetcher) LocalHit(ctx context.Context, c *local.Header, now time.Duration) (renew bool) {
	f.cfg.Report.Counts.LocalHits.Inc()
	if f.cfg.Report.Tracing(ctx) {
		f.cfg.Report.Trace(ctx, "read", f.cfg.Keys.ID(c.Spelled), "local hit")
	}
	if f.cfg.HotKeys == nil {
		return false
	}
	f.cfg.HotKeys.Record(c.Spelled)
	due := c.RenewAt.Load()
	if int64(now) < due || !f.cfg.HotKeys.IsHot(c.Spelled) {
		return false
	}
	next := now + max((c.Expires-now)/4, minRenewPause)
	return c.RenewAt.CompareAndSwap(due, int64(next))
}

// Renew replaces the local copy of a hot key in the background, before the copy
// or the entry in Redis runs out.
func (f *Fetcher) Renew(ctx context.Context, key entry.Key) {
	f.refreshInBackground(ctx, []dueKey{{Key: key}})
}
