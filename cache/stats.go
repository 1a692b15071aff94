package cache

import (
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/internal/counter"
	"github.com/shopcache/shopcache/internal/redis/link"
)

// Stats is a snapshot of one Loader. Each key that is read counts in one of the
// first five fields, and a remembered "not found" is a hit.
type Stats struct {
	LocalHits int64 // answered from process memory
	RedisHits int64 // answered from Redis, perhaps after another instance's load
	StaleHits int64 // answered with a value past its TTL
	Filtered  int64 // answered "not found" by the Filter
	Misses    int64 // answered by a load on this instance, or with an error

	Fallbacks    int64 // misses that were passed to Fallback
	ReplicaReads int64 // entries that came through ReplicaClient

	Loads        int64         // calls of Load and LoadMany
	LoadErrors   int64         // those that failed, panicked or timed out
	LoadTime     time.Duration // spent in them all
	Overloads    int64         // loads that found no place under MaxLoads
	Refreshes    int64         // keys loaded with no reader waiting: stale, hot, warmed or given to Refresh
	Oversized    int64         // values over MaxValueSize
	MemoryOnly   int64         // values that would not survive the Codec, and were kept out of Redis
	Checked      int64         // entries that Check compared with the source
	Differences  int64         // those that were wrong
	RefusedFills int64         // loaded values that an invalidation kept out
	DecodeErrors int64         // entries that the Codec could not read

	Invalidations        int64 // keys given to Invalidate and Write
	PendingInvalidations int64 // keys that Redis has yet to confirm
	PendingClear         bool  // a Clear or InvalidatePrefix that Redis has yet to confirm
	WaitingRepeats       int64 // invalidations that InvalidateAgain has yet to repeat

	RedisErrors  int64 // commands that were sent and failed
	OpenBreakers int64 // primaries that are being skipped
	Subscribed   bool  // invalidations from other instances are arriving
	LocalEntries int64 // in process memory, outdated ones included
}

type counters struct {
	localHits counter.Striped
	answers   [fromFilter + 1]atomic.Int64 // by origin

	loads, loadErrors, loadTime, overloads   atomic.Int64
	refusedFills, undecodable, invalidations atomic.Int64
	fallbacks, replicaReads, refreshes       atomic.Int64
	oversized, memoryOnly, checked, differed atomic.Int64
}

// Stats returns the counts since New, and the present state.
func (l *Loader[K, V]) Stats() Stats {
	c := &l.counters
	keys, clearing := l.pending.size()
	return Stats{
		LocalHits:            c.localHits.Load(),
		RedisHits:            c.answers[fromRedis].Load(),
		StaleHits:            c.answers[fromStale].Load(),
		Filtered:             c.answers[fromFilter].Load(),
		Fallbacks:            c.fallbacks.Load(),
		ReplicaReads:         c.replicaReads.Load(),
		Refreshes:            c.refreshes.Load(),
		Oversized:            c.oversized.Load(),
		MemoryOnly:           c.memoryOnly.Load(),
		Checked:              c.checked.Load(),
		Differences:          c.differed.Load(),
		WaitingRepeats:       int64(l.repeats.size()),
		Misses:               c.answers[fromSource].Load(),
		Loads:                c.loads.Load(),
		LoadErrors:           c.loadErrors.Load(),
		LoadTime:             time.Duration(c.loadTime.Load()),
		Overloads:            c.overloads.Load(),
		RefusedFills:         c.refusedFills.Load(),
		DecodeErrors:         c.undecodable.Load(),
		Invalidations:        c.invalidations.Load(),
		PendingInvalidations: int64(keys),
		PendingClear:         clearing,
		RedisErrors:          l.redis.Failures(),
		OpenBreakers:         int64(l.redis.OpenBreakers()),
		Subscribed:           l.subscriber.State() == link.Live && l.svc.Closing.Err() == nil,
		LocalEntries:         int64(l.local.size()),
	}
}
