package fetch

import (
	"context"
	"slices"
	"time"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/cache/internal/scope"
)

// deadlockPatience is how long a read inside a commit or a batch waits for others
// before it goes to the source. Two batches may each hold a key that the other reads.
const deadlockPatience = 2 * time.Second

// filtered is the outcome of every read that the filter answers.
var filtered = &flight.Outcome{From: flight.FromFilter}

// Request is one key that a caller wants.
type Request struct {
	entry.Key
	Outcome *flight.Outcome // nil until it is answered

	ticket flight.Ticket // of the flight that it waits for, if any
	retry  bool          // it could not accept the outcome of its first flight
}

// Flight returns the flight that it last waited for, or nil.
func (r Request) Flight() *flight.Flight { return r.ticket.Flight }

func (r Request) open() bool { return r.Outcome == nil }

func (r Request) loaded() bool {
	return !r.open() && r.Outcome.Err == nil && r.Outcome.From == flight.FromSource
}

// reader is a call that has gone beyond process memory.
type reader struct {
	arrived uint64 // a tick
	parent  *scope.Scope
	mode    flight.Mode
	alone   bool // it has waited long for others, who may be waiting for its parent
}

// Read gives every request an outcome. They are at most one call of the source; ReadMany takes more.
func (f *Fetcher) Read(ctx context.Context, requests []Request, strict bool) {
	defer f.cfg.Report.Reads.Since(ctx, f.cfg.Report.Reads.Start())
	who := f.arrive(ctx, requests, strict)
	if patience, ok := f.patience(ctx, who); ok {
		patient, cancel := context.WithTimeout(ctx, patience)
		f.pursue(patient, requests, who)
		cancel()
		f.answerEarly(ctx, requests, who)
	}
	f.pursue(ctx, requests, who)
	f.askAfterAll(ctx, requests, who)
	f.account(ctx, requests, who)
}

// arrive notes a new call, and answers what the filter can.
func (f *Fetcher) arrive(ctx context.Context, requests []Request, strict bool) reader {
	who := reader{parent: scope.Of(ctx)}
	f.buildOn(ctx, who.parent.Tracking(ctx), requests)
	who.arrived = f.flights.Tick()
	switch {
	case strict:
		who.mode = flight.Strict
	case who.parent != nil && ctx.Value(insistKey{}) != nil:
		who.mode = flight.Insistent
	case who.parent != nil:
		who.mode = flight.Nested
	}
	for i := range requests {
		r := &requests[i]
		if f.cfg.HotKeys != nil {
			f.cfg.HotKeys.Record(f.cfg.Keys.Spelled(r.ID))
		}
		if f.filteredOut(ctx, r.ID, who) {
			r.Outcome = filtered
		}
	}
	return who
}

// pursue answers the open requests, unless ctx ends or the Loader closes. A
// second call goes on where the first has stopped.
func (f *Fetcher) pursue(ctx context.Context, requests []Request, who reader) {
	if who.parent.MayDeadlock() {
		patient, cancel := context.WithTimeout(ctx, deadlockPatience)
		f.resolve(patient, requests, who)
		cancel()
		who.alone = true
	}
	f.resolve(ctx, requests, who)
}

// account fails the requests that are still open, and counts all.
func (f *Fetcher) account(ctx context.Context, requests []Request, who reader) {
	dependant := who.parent.Tracking(ctx)
	for i := range requests {
		r := &requests[i]
		if r.Outcome == nil {
			r.Outcome = &flight.Outcome{Err: f.Admit(ctx)}
		}
		// A failure has a basis too, since the load that gets it may make a value of it.
		dependant.BuildOn(r.Outcome.Row.Basis...)
		if r.Outcome.Degraded {
			who.parent.Degrade()
		}
		f.count(r.Outcome.From)
		f.cfg.Report.Trace(ctx, "read", r.ID, r.Outcome.String())
	}
}

// filteredOut reports whether the filter answers a read. Like a local copy, it
// may not have heard of a row that another instance has just inserted.
func (f *Fetcher) filteredOut(ctx context.Context, id string, who reader) bool {
	if f.cfg.Filter == nil || who.mode != flight.Plain {
		return false
	}
	return !f.cfg.Filter.MayContain(ctx, f.cfg.Keys.Spelled(id)) && f.svc.Closing.Err() == nil
}

// resolve waits for the open requests' flights. A caller that cannot accept a flight's
// answer joins another. That one starts after the caller arrived, so there is never a third.
func (f *Fetcher) resolve(ctx context.Context, requests []Request, who reader) {
	for slices.ContainsFunc(requests, Request.open) && f.Admit(ctx) == nil {
		f.join(ctx, requests, who)
		for i := range requests {
			r := &requests[i]
			if r.Outcome != nil {
				continue
			}
			o := f.flights.Wait(ctx, r.ticket)
			switch {
			case o != nil && f.acceptable(o, who):
				r.Outcome = o
			case o != nil || ctx.Err() == nil:
				r.ticket, r.retry = flight.Ticket{}, true
			}
		}
	}
}

// join puts each open request on a flight, and starts the flights that it leads.
func (f *Fetcher) join(ctx context.Context, requests []Request, who reader) {
	var room [1]*job
	led := room[:0]
	for i := range requests {
		r := &requests[i]
		if r.Outcome != nil {
			continue
		}
		// The reader's own load is only slow: the reads inside it give up on others too.
		if r.ticket.Flight != nil && (!who.alone || f.flights.LoadsFor(r.ticket)) {
			continue
		}
		first := readAnywhere
		leased, err := who.parent.Leases(f.cfg.Redis.Origin(), r.ID)
		switch {
		case err != nil:
		case leased || who.alone:
			// Waiting for the lease could be waiting for ourselves.
			r.ticket = f.flights.Solo(r.Key, who.mode)
			first = loadUnshared
		default:
			r.ticket, err = f.flights.Join(r.Key, who.mode)
		}
		if err != nil {
			r.Outcome = &flight.Outcome{Err: err}
			continue
		}
		if r.retry {
			r.ticket.Retry()
		}
		if who.parent.HoldsSlot(f.cfg.Redis.Origin()) {
			f.flights.LendSlot(r.ticket.Flight)
		}
		if r.ticket.Leader {
			j := &job{Flight: r.ticket.Flight, next: first}
			if first == loadUnshared {
				// It will not ask Redis. With no position for its tags, nothing built on its row could be stored.
				j.view = f.cfg.Redis.Log.Latest()
			}
			led = append(led, j)
		}
	}
	f.start(ctx, led)
}

// acceptable decides whether a caller may take a flight's answer.
//
// A flight may read the old entry, a writer may then invalidate it and return, and a
// caller may join only after that. So an answer is good for anyone only if it was shown
// to be current after they arrived. An older one is as good as a local copy, and is
// held to the same checks.
func (f *Fetcher) acceptable(o *flight.Outcome, who reader) bool {
	switch {
	case o.AsOf > who.arrived:
		return true
	case o.Exclusive:
		return false
	case o.Err != nil:
		return true
	}
	return who.mode == flight.Plain && f.cfg.Memory.Valid(o.Terms)
}

func (f *Fetcher) count(from flight.From) {
	switch counts := &f.cfg.Report.Counts; from {
	case flight.FromSource, flight.FromFallback:
		counts.Misses.Add(1)
	case flight.FromRedis:
		counts.RedisHits.Add(1)
	case flight.FromStale:
		counts.StaleHits.Add(1)
	case flight.FromFilter:
		counts.Filtered.Add(1)
	}
}
