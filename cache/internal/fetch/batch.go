package fetch

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/cache/internal/scope"
)

const (
	// ChunkKeys is how many keys of a batch are in Redis or in one LoadMany at a time.
	ChunkKeys = 250
	// maxBatchLoads is how many keys of a batch are fetched at a time without LoadMany.
	maxBatchLoads = 64
)

// ReadMany is Read for any number of requests.
func (f *Fetcher) ReadMany(ctx context.Context, requests []Request, strict bool) {
	workers := f.source.MaxLoads
	if scope.Of(ctx).HoldsSlot(f.cfg.Redis.Origin()) {
		workers = 1 // the parent's one slot
	}
	inChunks(requests, f.source.Batches, workers, func(chunk []Request) { f.Read(ctx, chunk, strict) })
}

// inChunks has answer give the requests their outcomes, a source call's worth at
// a time. After a lasting failure the rest get that.
//
// Without LoadMany a key is leased only when a load can start for it. Leasing
// ahead would block others, and a Load that needs a later key, behind this batch.
func inChunks(requests []Request, batches bool, workers int, answer func([]Request)) {
	size := 1
	if batches {
		size, workers = ChunkKeys, 1
	}
	var (
		taken   atomic.Int64
		stop    atomic.Pointer[flight.Outcome]
		running sync.WaitGroup
	)
	work := func() {
		for {
			end := int(taken.Add(int64(size)))
			if end-size >= len(requests) {
				return
			}
			chunk := requests[end-size : min(end, len(requests))]
			if failed := stop.Load(); failed != nil {
				for i := range chunk {
					chunk[i].Outcome = failed
				}
				continue
			}
			answer(chunk)
			if err := LastingFailure(chunk); err != nil {
				stop.Store(&flight.Outcome{Err: err})
			}
		}
	}
	for range min(len(requests), workers, maxBatchLoads) - 1 {
		running.Go(work)
	}
	work()
	running.Wait()
}

// LastingFailure returns an error with which further keys would fail too, or nil.
func LastingFailure(answered []Request) error {
	for _, r := range answered {
		if cacheerr.Lasting(r.Outcome.Err) {
			return r.Outcome.Err
		}
	}
	return nil
}
