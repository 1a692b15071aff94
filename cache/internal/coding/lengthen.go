package coding

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// maxStreak doublings take the shortest TTL beyond the longest.
	maxStreak = 40
	// minLinger is the least time that an expired value waits in Redis for its next reader.
	minLinger = 5 * time.Second
)

// Lengthen applies MaxTTL to the fill of a row that replaces the entry before, if any.
// Each time in a row that the value is unchanged, it is fresh for twice as long.
//
// The count is in the entry, so all instances share it and any invalidation ends it.
// The entry therefore outlasts its freshness by as long again, to be compared with.
func (c *Coder) Lengthen(ctx context.Context, key entry.Key, before *Stored, row entry.Row, fill *entry.Fill) {
	if c.MaxTTL == 0 || !row.Found || fill.Kept == 0 {
		return
	}
	var panicked error
	defer func() { c.Report.Panicked(ctx, "TTLFor or the Codec", key.ID, panicked) }()
	defer service.Recover(&panicked, "TTLFor or the Codec")
	if c.TTLFor != nil && c.TTLFor(key.Typed, row.Value) != 0 {
		return
	}
	if c.unchanged(ctx, key.ID, before, row) {
		c.Report.Counts.Lengthened.Add(1)
		fill.Streak = min(before.Streak, maxStreak) + 1
	}
	life := min(math.Ldexp(float64(c.TTL), int(fill.Streak)), float64(c.MaxTTL))
	least, most := life*(1-c.Jitter), min(life*(1+c.Jitter), float64(c.MaxTTL))
	fill.Fresh = max(time.Duration(least+rand.Float64()*(most-least)), time.Millisecond)
	fill.Kept = fill.Fresh + max(c.StaleFor(true), fill.Fresh, minLinger)
}

func (c *Coder) unchanged(ctx context.Context, id string, before *Stored, row entry.Row) bool {
	if before == nil || before.Kind != entry.KindValue {
		return false
	}
	old, ok := c.Decode(ctx, id, *before)
	return ok && c.Same(old, row)
}
