package fetch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/flight"
)

const (
	// ChunkKeys is how many keys of a batch are in Redis or in one LoadMany at a time.
	ChunkKeys = 250
	// maxBatchLoads is how many keys of a batch are fetched at a time without LoadMany.
	maxBatchLoads = 64
)

// ReadMany is Read for any number of requests.
func (f *Fetcher) ReadMany(ctx context.Context, requests []Request, strict bool) {
	if len(requests) > 0 {
		defer f.cfg.Report.Reads.Since(ctx, f.cfg.Report.Reads.Start())
	}
	who := f.arrive(ctx, requests, strict)
	workers := f.source.MaxLoads
	if who.parent.HoldsSlot(f.cfg.Redis.Origin()) {
		workers = 1 // the parent's one slot
	}
	pursue := func(ctx context.Context) {
		inChunks(requests, f.source.Batches, workers, func(chunk []Request) { f.pursue(ctx, chunk, who) })
	}
	if patience, ok := f.patience(ctx, who); ok {
		patient, cancel := context.WithTimeout(ctx, patience)
		pursue(patient)
		cancel()
		f.answerEarly(ctx, requests, who)
	}
	if slices.ContainsFunc(requests, Request.open) {
		pursue(ctx)
	}
	f.askAfterAll(ctx, requests, who)
	f.account(ctx, requests, who)
}

// inChunks has answer work on the open requests, a source call's worth at a time.
// After a lasting failure the rest get that.
//
// One timeout is not yet such a failure, since a single key may hang. It takes
// a second in a row, with no row loaded for any part of the batch in between.
//
// Without LoadMany a key is leased only when a load can start for it. Leasing
// ahead would block others, and a Load that needs a later key, behind this batch.
func inChunks(requests []Request, batches bool, workers int, answer func([]Request)) {
	size := 1
	if batches {
		size, workers = ChunkKeys, 1
	}
	var (
		taken, loaded atomic.Int64
		stop          atomic.Pointer[flight.Outcome]
		running       sync.WaitGroup
	)
	work := func() {
		loadedAtTimeout := int64(-1)
		for {
			end := int(taken.Add(int64(size)))
			if end-size >= len(requests) {
				return
			}
			chunk := requests[end-size : min(end, len(requests))]
			if !slices.ContainsFunc(chunk, Request.open) {
				continue
			}
			if failed := stop.Load(); failed != nil {
				for i := range chunk {
					chunk[i].Outcome = cmp.Or(chunk[i].Outcome, failed)
				}
				continue
			}
			answer(chunk)
			if slices.ContainsFunc(chunk, Request.loaded) {
				loaded.Add(1)
			}
			switch err := LastingFailure(chunk); {
			case errors.Is(err, context.DeadlineExceeded) && loaded.Load() > loadedAtTimeout:
				loadedAtTimeout = loaded.Load()
			case err != nil:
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
func LastingFailure(requests []Request) error {
	for _, r := range requests {
		if !r.open() && cacheerr.Lasting(r.Outcome.Err) {
			return r.Outcome.Err
		}
	}
	return nil
}
