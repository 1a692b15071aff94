package fetch

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/cache/internal/local"
	"github.com/shopcache/shopcache/cache/internal/scope"
	"github.com/shopcache/shopcache/internal/service"
)

// Refresh loads the requests and replaces their entries, however fresh. It
// invalidates those that Redis does not take, and returns the first error.
func (f *Fetcher) Refresh(ctx context.Context, requests []Request) (err error) {
	f.reload(ctx, requests, job{next: acquire, purpose: forced})
	var unchanged []string
	for _, r := range requests {
		err = cmp.Or(err, r.Outcome.Err)
		if r.Outcome.From == flight.FromRedis {
			unchanged = append(unchanged, r.ID)
		}
	}
	return cmp.Or(err, f.cfg.Bus.Invalidate(ctx, unchanged))
}

// Warm loads the requests whose entries do not stay fresh for as long as wanted.
// One that is left alone has an outcome from Redis.
func (f *Fetcher) Warm(ctx context.Context, requests []Request, wanted time.Duration) {
	f.reload(ctx, requests, job{next: acquire, purpose: warm, wanted: wanted})
}

// ReadSource answers the requests from the source, and stores nothing.
func (f *Fetcher) ReadSource(ctx context.Context, requests []Request) {
	f.reload(ctx, requests, job{next: loadUnshared})
}

// reload gives each request a job of its own that starts like the model, and an
// outcome. It leaves most of MaxLoads to readers.
func (f *Fetcher) reload(ctx context.Context, requests []Request, model job) {
	ctx = scope.Outside(ctx)
	inChunks(requests, f.source.Batches, max(f.source.MaxLoads/8, 1), func(chunk []Request) {
		if err := f.Admit(ctx); err != nil {
			for i := range chunk {
				chunk[i].Outcome = &flight.Outcome{Err: err}
			}
			return
		}
		jobs := make([]*job, len(chunk))
		for i := range chunk {
			chunk[i].ticket = f.flights.Solo(chunk[i].Key, flight.Plain)
			jobs[i] = new(model)
			jobs[i].Flight = chunk[i].ticket.Flight
		}
		f.start(ctx, jobs)
		for i := range chunk {
			r := &chunk[i]
			r.Outcome = f.flights.Wait(ctx, r.ticket)
			if r.Outcome == nil {
				r.Outcome = &flight.Outcome{Err: ctx.Err()}
			}
		}
	})
}

// dueKey is a key that was served stale, or is hot and near its end.
type dueKey struct {
	entry.Key
	seen string // the fingerprint of its entry, if that was read
	// pause is how long the key rests if its refresh comes to nothing. Otherwise
	// each Redis hit on a fresh entry would try a failing source.
	pause time.Duration
}

// refreshes is the set of ids that this instance is refreshing in the background.
type refreshes struct {
	mu      sync.Mutex
	ids     map[string]bool
	batches int
}

// claim returns the keys that nobody is refreshing, or none if limit batches are under way.
func (r *refreshes) claim(due []dueKey, limit int) (claimed []dueKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range due {
		if r.batches < limit && !r.ids[key.ID] {
			r.ids[key.ID] = true
			claimed = append(claimed, key)
		}
	}
	if len(claimed) > 0 {
		r.batches++
	}
	return claimed
}

func (r *refreshes) release(claimed []dueKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.batches--
	for _, key := range claimed {
		delete(r.ids, key.ID)
	}
}

// refreshInBackground reloads keys while their readers get what is cached.
func (f *Fetcher) refreshInBackground(ctx context.Context, due []dueKey) {
	f.inBackground(ctx, due, (*Fetcher).refresh)
}

// warmInBackground loads the keys of a batch whose caller has left before their turn.
func (f *Fetcher) warmInBackground(ctx context.Context, due []dueKey) {
	f.inBackground(ctx, due, func(f *Fetcher, ctx context.Context, claimed []dueKey) {
		requests := make([]Request, len(claimed))
		for i, key := range claimed {
			requests[i].Key = key.Key
		}
		f.reload(ctx, requests, job{next: acquire, purpose: background})
	})
}

// inBackground has work done on the keys that no other background work has. With
// MaxLoads of it under way it does nothing, and a later read tries again.
func (f *Fetcher) inBackground(ctx context.Context, due []dueKey, work func(*Fetcher, context.Context, []dueKey)) {
	if len(due) == 0 || !f.svc.Enter() {
		return
	}
	defer f.svc.Leave()
	claimed := f.refreshes.claim(due, f.source.MaxLoads)
	if len(claimed) == 0 {
		return
	}
	f.svc.Continue(func() {
		defer f.refreshes.release(claimed)
		work(f, scope.Outside(context.WithoutCancel(ctx)), claimed)
	})
}

func (f *Fetcher) refresh(ctx context.Context, due []dueKey) {
	tickets := make([]flight.Ticket, len(due))
	jobs := make([]*job, len(due))
	var pause time.Duration
	for i, key := range due {
		tickets[i] = f.flights.Solo(key.Key, flight.Plain)
		jobs[i] = &job{Flight: tickets[i].Flight, next: acquire, purpose: background, seen: key.seen}
		if f.cfg.Coder.MaxTTL > 0 {
			jobs[i].seen = "" // so that Redis sends the entry, to compare the new row with
		}
		pause = max(pause, key.pause)
	}
	f.loadAside(ctx, f.run(ctx, jobs))
	gotNoRow := func(t flight.Ticket) bool { return f.flights.Wait(ctx, t).Terms == local.Terms{} }
	if slices.ContainsFunc(tickets, gotNoRow) {
		service.Sleep(f.svc.Closing, pause)
	}
}
