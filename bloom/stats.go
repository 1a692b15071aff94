package bloom

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/shopcache/shopcache/internal/counter"
)

// Stats is a snapshot of one Filter.
type Stats struct {
	Refused       int64 // times that MayContain was false
	Added         int64 // keys given to Add
	PendingAdds   int64 // keys whose Add failed, and is being retried
	Rebuilds      int64 // that this instance finished
	RebuildErrors int64 // of KeepRebuilt
	Downloads     int64 // times that the filter was read from Redis

	LostWrites      int64 // times that Redis was found to have lost this instance's writes
	RollCalls       int64 // pauses after a failover, a restart or a wipe
	ReplicaTimeouts int64 // batches of writes that did not reach the replicas in time

	// These describe the filter in use, and are zero while it is not Ready.
	Ready             bool
	Bytes             int64
	Fill              float64 // the share of bits that are set; about 0.5 at capacity
	Keys              int64   // distinct keys, estimated from Fill
	FalsePositiveRate float64 // estimated likewise
}

type counters struct {
	refused                                   counter.Striped
	added, rebuilds, rebuildErrors, downloads atomic.Int64
}

// Stats returns the counts since New, and the present state.
func (f *Filter) Stats() Stats {
	c := &f.counters
	stats := Stats{
		Refused: c.refused.Load(), Added: c.added.Load(), PendingAdds: int64(f.memory.pendingKeys()),
		Rebuilds: c.rebuilds.Load(), RebuildErrors: c.rebuildErrors.Load(), Downloads: c.downloads.Load(),
	}
	if f.redis != nil {
		safety := f.redis.Safety()
		stats.LostWrites, stats.RollCalls, stats.ReplicaTimeouts = safety.Losses, safety.Calls, safety.Shortfalls
	}
	if set := f.memory.serving.Load(); set != nil {
		stats.Ready, stats.Bytes, stats.Fill, stats.Keys = f.Ready(), int64(set.bits/8), set.fill(), set.keys()
		stats.FalsePositiveRate = math.Pow(stats.Fill, float64(set.hashes))
	}
	return stats
}

// warnIfFull warns once for each generation. It leaves 5% for the error of the estimate.
func (f *Filter) warnIfFull(ctx context.Context) {
	set := f.memory.serving.Load()
	if set == nil || set.warned.Load() {
		return
	}
	full := float64(set.keys()) > 1.05*float64(set.capacity)+1
	if full && !set.warned.Swap(true) {
		f.logger.WarnContext(ctx, "the filter is past its capacity; raise Capacity, or Rebuild if rows were deleted",
			"keys", set.keys(), "capacity", set.capacity)
	}
}
