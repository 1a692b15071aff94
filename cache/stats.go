package cache

import (
	"time"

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
	RunningLoads int64         // now
	FleetWaiting int64         // loads that wait for room under MaxFleetLoads, now
	Overloads    int64         // loads that found no slot under MaxLoads or MaxFleetLoads
	Refreshes    int64         // keys loaded with no reader waiting: stale, hot, warmed or given to Refresh
	Oversized    int64         // values over MaxValueSize
	MemoryOnly   int64         // values that would not survive the Codec, and were kept out of Redis
	Checked      int64         // entries that Check compared with the source
	Differences  int64         // those that were wrong
	RefusedFills int64         // loaded values that an invalidation kept out
	DecodeErrors int64         // entries that the Codec could not read

	EarlyAnswers  int64 // keys that got a stale value or the Fallback because their load was slow
	BatchedMisses int64 // keys that shared a LoadMany with another caller's, by BatchWindow
	RestedLoads   int64 // loads that were not made because the key or the source keeps failing
	SourceResting bool  // the source is being given rest, for all keys
	Lengthened    int64 // values that reloaded unchanged, and got a longer TTL under MaxTTL

	// WrongHits / CheckedHits is the share of hits that were wrong.
	CheckedHits int64 // hits that were compared with the source, by CheckShare
	WrongHits   int64 // those that differed, and got no invalidation within CheckGrace

	Invalidations        int64 // keys and tags given to Invalidate, InvalidateTags and Write
	PendingInvalidations int64 // keys that Redis has yet to confirm
	PendingClear         bool  // a Clear or InvalidatePrefix that Redis has yet to confirm
	WaitingRepeats       int64 // invalidations that InvalidateAgain has yet to repeat
	// RegionLag has, in the order of Regions, how long the oldest invalidation has
	// waited that the region has yet to confirm. It is 0 for one that has all.
	// It is an array so that Stats can be compared; its first len(Regions) elements count.
	RegionLag [16]time.Duration

	LostWrites      int64 // times that Redis was found to have lost this instance's invalidations
	RollCalls       int64 // pauses after a failover, a restart or a wipe, while the instances checked for losses
	ReplicaTimeouts int64 // batches of invalidations that did not reach the replicas in time

	RedisErrors  int64 // commands that failed or timed out
	OpenBreakers int64 // primaries that are being skipped, as down or slow
	Subscribed   bool  // invalidations from other instances are arriving
	LocalEntries int64 // in process memory, outdated ones included
}

// Stats returns the counts since New, and the present state.
func (l *Loader[K, V]) Stats() Stats {
	s := l.instance.stats()
	s.SourceResting = l.fetcher.Resting()
	running, waiting := l.fetcher.Loads()
	s.RunningLoads, s.FleetWaiting = int64(running), int64(waiting)
	s.LocalEntries = int64(l.memory.Size())
	return s
}

func (in *instance) stats() Stats {
	c := &in.report.Counts
	backlog := in.bus.Backlog()
	failures, openBreakers := in.redis.Health()
	safety := in.redis.Safety()
	var lags [maxRegions]time.Duration
	copy(lags[:], in.regions.Lags())
	return Stats{
		RegionLag:            lags,
		LocalHits:            c.LocalHits.Load(),
		RedisHits:            c.RedisHits.Load(),
		StaleHits:            c.StaleHits.Load(),
		Filtered:             c.Filtered.Load(),
		Fallbacks:            c.Fallbacks.Load(),
		ReplicaReads:         c.ReplicaReads.Load(),
		Refreshes:            c.Refreshes.Load(),
		Oversized:            c.Oversized.Load(),
		MemoryOnly:           c.MemoryOnly.Load(),
		Checked:              c.Checked.Load(),
		Differences:          c.Differed.Load(),
		WrongHits:            c.WrongHits.Load(),
		CheckedHits:          c.CheckedHits.Load(),
		WaitingRepeats:       int64(backlog.Repeats),
		Misses:               c.Misses.Load(),
		Loads:                c.Loads.Load(),
		LoadErrors:           c.LoadErrors.Load(),
		LoadTime:             time.Duration(c.LoadTime.Load()),
		Overloads:            c.Overloads.Load(),
		EarlyAnswers:         c.EarlyAnswers.Load(),
		BatchedMisses:        c.BatchedMisses.Load(),
		RestedLoads:          c.RestedLoads.Load(),
		Lengthened:           c.Lengthened.Load(),
		RefusedFills:         c.RefusedFills.Load(),
		DecodeErrors:         c.Undecodable.Load(),
		Invalidations:        c.Invalidations.Load(),
		PendingInvalidations: int64(backlog.Keys),
		PendingClear:         backlog.Clear,
		LostWrites:           safety.Losses,
		RollCalls:            safety.Calls,
		ReplicaTimeouts:      safety.Shortfalls,
		RedisErrors:          failures,
		OpenBreakers:         int64(openBreakers),
		Subscribed:           in.bus.State() == link.Live && in.svc.Closing.Err() == nil,
	}
}
