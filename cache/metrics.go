package cache

import (
	"slices"

	"github.com/shopcache/shopcache/internal/metrics"
)

func (s Stats) describe(r *metrics.Report) {
	r.Counter("reads", "", "Keys read, by where the answer came from.").
		By("result", "local_hit", s.LocalHits).
		By("result", "redis_hit", s.RedisHits).
		By("result", "stale_hit", s.StaleHits).
		By("result", "filtered", s.Filtered).
		By("result", "miss", s.Misses)
	r.Counter("fallbacks", "", "Misses that were passed to Fallback.").Is(s.Fallbacks)
	r.Counter("replica_reads", "", "Entries that came from a replica.").Is(s.ReplicaReads)

	r.Counter("loads", "", "Calls of Load and LoadMany.").Is(s.Loads)
	r.Counter("load_errors", "", "Loads that failed, panicked or timed out.").Is(s.LoadErrors)
	r.Counter("load_time", "s", "Time spent in loads.").IsFloat(s.LoadTime.Seconds())
	r.Gauge("running_loads", "", "Loads that are running.").Is(s.RunningLoads)
	r.Gauge("fleet_waiting", "", "Loads that wait for room under MaxFleetLoads.").Is(s.FleetWaiting)
	r.Counter("overloads", "", "Loads that found no slot under MaxLoads or MaxFleetLoads.").Is(s.Overloads)
	r.Counter("refreshes", "", "Keys loaded with no reader waiting.").Is(s.Refreshes)
	r.Counter("refused_fills", "", "Loaded values that an invalidation kept out.").Is(s.RefusedFills)
	r.Counter("oversized_values", "", "Values over MaxValueSize, which were not cached.").Is(s.Oversized)
	r.Counter("memory_only_values", "", "Values that would not survive the codec, and were kept out of Redis.").Is(s.MemoryOnly)
	r.Counter("decode_errors", "", "Entries that the codec could not read.").Is(s.DecodeErrors)
	r.Counter("checked_entries", "", "Entries that Check compared with the source.").Is(s.Checked)
	r.Counter("differences", "", "Entries that Check found wrong.").Is(s.Differences)
	r.Counter("checked_hits", "", "Hits that were compared with the source, by CheckShare.").Is(s.CheckedHits)
	r.Counter("wrong_hits", "", "Checked hits that differed, and got no invalidation within CheckGrace.").Is(s.WrongHits)

	r.Counter("early_answers", "", "Keys that got a stale value or the Fallback because their load was slow.").Is(s.EarlyAnswers)
	r.Counter("batched_misses", "", "Keys that shared a LoadMany with another caller's.").Is(s.BatchedMisses)
	r.Counter("rested_loads", "", "Loads that were not made because the key or the source keeps failing.").Is(s.RestedLoads)
	r.Gauge("source_resting", "", "1 while the source is being given rest, for all keys.").IsTrue(s.SourceResting)
	r.Counter("lengthened_values", "", "Values that reloaded unchanged, and got a longer TTL.").Is(s.Lengthened)

	r.Counter("invalidations", "", "Keys given to Invalidate and Write.").Is(s.Invalidations)
	r.Gauge("pending_invalidations", "", "Keys whose invalidation Redis has yet to confirm.").Is(s.PendingInvalidations)
	r.Gauge("pending_clear", "", "1 while Redis has yet to confirm a Clear or InvalidatePrefix.").IsTrue(s.PendingClear)
	r.Gauge("waiting_repeats", "", "Invalidations that InvalidateAgain has yet to repeat.").Is(s.WaitingRepeats)
	r.Gauge("region_lag", "s", "How far the slowest of the Regions is behind.").IsFloat(slices.Max(s.RegionLag[:]).Seconds())

	r.Safety(s.LostWrites, s.RollCalls, s.ReplicaTimeouts)
	r.Counter("redis_errors", "", "Commands that failed or timed out.").Is(s.RedisErrors)
	r.Gauge("open_breakers", "", "Primaries that are being skipped.").Is(s.OpenBreakers)
	r.Gauge("subscribed", "", "1 while invalidations from other instances are arriving.").IsTrue(s.Subscribed)
	r.Gauge("local_entries", "", "Entries in process memory.").Is(s.LocalEntries)
}
