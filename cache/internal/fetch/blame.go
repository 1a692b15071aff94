package fetch

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/cache/internal/scope"
)

const (
	// maxProbes is how many probes run at a time. One of them may be for a key that hangs.
	maxProbes = 2
	// maxPieces is how many calls take the place of a batch that keeps failing.
	maxPieces = 16
)

// probes are loads whose rows nobody wants. They tell bad keys from a bad source.
type probes struct {
	running atomic.Int32
	// proven is the last flight that found a row, in Redis or in the source.
	proven atomic.Pointer[flight.Flight]
}

// probe loads a key in the background, and tells then whether that worked. It
// does nothing if enough probes are running.
func (f *Fetcher) probe(ctx context.Context, key entry.Key, then func(worked bool)) {
	if f.probes.running.Add(1) > maxProbes || !f.svc.Enter() {
		f.probes.running.Add(-1)
		return
	}
	f.svc.Go(func() {
		defer f.svc.Leave()
		defer f.probes.running.Add(-1)
		requests := []Request{{Key: key}}
		f.reload(context.WithoutCancel(ctx), requests, job{next: loadUnshared, purpose: probe})
		then(requests[0].Outcome.Err == nil)
	})
}

// doubtSource follows a failed load. A crawler that asks for many bad keys looks just like an
// outage, since the healthy keys are hits. So the source rests only if a proven key fails too.
func (f *Fetcher) doubtSource(ctx context.Context) {
	breaker := f.source.rest
	if !breaker.Doubts() {
		return
	}
	proven := f.probes.proven.Load()
	if proven == nil {
		breaker.Presume()
		return
	}
	f.probe(ctx, proven.Key, func(worked bool) {
		if !worked {
			breaker.Confirm()
		}
	})
}

// pieces returns the smaller calls in which to load a batch that keeps failing, or nil. Those
// without the bad key fill their entries, and the one with it is divided again the next time.
//
// A batch inside this Loader's own load stays whole, since it has only that load's slot.
func (f *Fetcher) pieces(ctx context.Context, jobs []*job) [][]*job {
	if len(jobs) == 1 || f.source.MaxLoads == 1 || scope.Of(ctx).Within(f.source.owner) {
		return nil
	}
	if !f.source.rest.Spoiled(appendIDs(nil, jobs)) {
		return nil
	}
	return slices.Collect(slices.Chunk(jobs, f.pieceSize(len(jobs))))
}

// pieceSize returns how many of n go into each smaller call, so that those calls leave most slots free.
func (f *Fetcher) pieceSize(n int) int {
	calls := min(max(f.source.MaxLoads/8, 2), maxPieces)
	return (n + calls - 1) / calls
}

// loadPieces is load for each piece, all at once.
func (f *Fetcher) loadPieces(ctx context.Context, pieces [][]*job, done func()) {
	var finished atomic.Int32
	pieceDone := func() {
		if int(finished.Add(1)) == len(pieces) {
			done()
		}
	}
	for _, jobs := range pieces {
		f.svc.Go(func() { f.loadNow(ctx, jobs, pieceDone, nil) })
	}
}
