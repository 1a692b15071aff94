package engine

import (
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/internal/metrics"
)

type counts struct {
	rows, clears, interruptions, retained atomic.Int64

	working atomic.Bool
	behind  atomic.Pointer[time.Time] // nil while the follower is up to date
}

// behindSince takes the zero time for a follower that is up to date.
func (c *counts) behindSince(t time.Time) {
	if t.IsZero() {
		c.behind.Store(nil)
	} else {
		c.behind.Store(&t)
	}
}

// fallBehind starts the lag while there is no stream, since nobody knows what is being committed meanwhile.
func (c *counts) fallBehind() { c.behind.CompareAndSwap(nil, new(time.Now())) }

func (c *counts) stopped() {
	c.working.Store(false)
	c.retained.Store(0)
}

// Stats implements follow.Follower.
func (f *Follower) Stats() follow.Stats {
	c := &f.counts
	stats := follow.Stats{
		Rows: c.rows.Load(), Clears: c.clears.Load(), Interruptions: c.interruptions.Load(),
		Working: c.working.Load(), RetainedBytes: c.retained.Load(),
	}
	if since := c.behind.Load(); since != nil {
		stats.Lag = max(time.Since(*since), 0)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	stats.Misconfigured = len(f.problems) > 0
	return stats
}

func describe(s follow.Stats, r *metrics.Report) {
	r.Counter("rows", "", "Changed rows that were mapped.").Is(s.Rows)
	r.Counter("clears", "", "Times that a table's caches were cleared.").Is(s.Clears)
	r.Counter("interruptions", "", "Times that the follower failed, and went back to the saved position.").Is(s.Interruptions)
	r.Gauge("working", "", "1 for the follower that reads the database's changes.").IsTrue(s.Working)
	r.Gauge("lag", "s", "The age of the oldest commit that is not yet invalidated, or how long the follower has been failing.").IsFloat(s.Lag.Seconds())
	r.Gauge("misconfigured", "", "1 while the database lacks a setting, a right or a column that the follower needs.").IsTrue(s.Misconfigured)
	r.Gauge("retained", "By", "The WAL that PostgreSQL keeps for the follower's slot.").Is(s.RetainedBytes)
}
