package fetch

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/shopcache/shopcache/cache/internal/basis"
	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/cache/internal/generation"
	"github.com/shopcache/shopcache/cache/internal/peers"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
)

var errDegraded = errors.New("a cache that it read could only give a stale value or a Fallback")

// loaded is the source's answer for one job, on its way to Redis.
type loaded struct {
	row  entry.Row
	fill entry.Fill
	err  error
	// degraded says that the row was built on a stale value or a Fallback.
	degraded bool
	pending  error // from passing on a Refresh
	// unchecked says that the log was not read beside the fill, so a Clear may have come between.
	unchecked bool

	tags basis.Group // with the log's position before the load
	news uint64      // the tick of the news then

	began, sent checkpoint // before the load, and before call
	call        pipeline.Call
}

// load reads the jobs' keys from the source in one call, settles them, and calls done.
// That may happen on another goroutine: with a BatchWindow, or if the source hangs and keeps this one.
func (f *Fetcher) load(ctx context.Context, jobs []*job, done func()) {
	if len(jobs) == 0 {
		done()
		return
	}
	switch pieces := f.pieces(ctx, jobs); {
	case pieces != nil:
		f.loadPieces(ctx, pieces, done)
	case f.mayShare(ctx, jobs):
		f.share(part{ctx, jobs, done})
	default:
		f.loadNow(ctx, jobs, done, nil)
	}
}

// loadNow is load in one call, at once. If the call is shared, it may leave the jobs to their parts.
func (f *Fetcher) loadNow(ctx context.Context, jobs []*job, done func(), shared *sharedCall) {
	insists := slices.ContainsFunc(jobs, func(j *job) bool { return j.insists() || j.Mode == flight.Insistent })
	if insists {
		ctx = insist(ctx)
	}
	var room [1]*flight.Flight
	flights := appendFlights(room[:0], jobs)
	results := make([]loaded, len(jobs))
	tookSlot, err := f.source.admit(jobs, flights)
	began := f.flights.BeginLoad(flights)
	then := func(got answer) {
		if err == nil && got.err != nil && jobs[0].purpose != probe {
			f.doubtSource(ctx)
		}
		useless := err == nil && (got.err != nil || got.degraded && insists)
		if shared != nil && !shared.answered(useless) {
			return
		}
		defer done()
		f.settle(ctx, jobs, results, got, began)
	}
	if err != nil {
		then(answer{err: err})
		return
	}
	for i, j := range jobs {
		results[i].began = f.checkpoint(j.ID)
		results[i].tags, results[i].news = f.tagsFrom(j.view), basis.Now()
	}
	if shared != nil {
		f.svc.Go(shared.watch)
	}
	f.source.read(ctx, flights, jobs[0].purpose, tookSlot, then)
}

// loadAside returns when the jobs have finished, whether or not the source has.
func (f *Fetcher) loadAside(ctx context.Context, jobs []*job) {
	done := make(chan struct{})
	f.svc.Go(func() { f.load(ctx, jobs, func() { close(done) }) })
	<-done
}

// settle stores what it may of the source's answer, and finishes the jobs.
func (f *Fetcher) settle(ctx context.Context, jobs []*job, results []loaded, got answer, began uint64) {
	for i, j := range jobs {
		r := &results[i]
		switch {
		case got.err != nil:
			r.err, r.row.Basis = got.err, got.basis
		case !got.degraded:
			r.row = got.rows[i]
			r.fill, r.err = f.encode(ctx, j.Key, &r.row, got.basis, r.tags)
			if r.err == nil && j.purpose != warm {
				f.cfg.Coder.Lengthen(ctx, j.Key, j.before, r.row, &r.fill)
			}
		case !j.insists():
			r.row = got.rows[i]
			r.degraded = true
		default:
			r.err = f.source.failure(errDegraded)
		}
		f.store(j, r)
	}
	f.recheckLog(jobs, results)
	f.passOn(ctx, jobs, results)
	for i, j := range jobs {
		o := f.conclude(ctx, j, &results[i])
		o.AsOf = cmp.Or(o.AsOf, began)
		// A batch may have failed for another key's sake, so those who joined it meanwhile try again.
		if o.Err != nil && len(jobs) > 1 && !errors.Is(o.Err, cacheerr.ErrOverloaded) {
			o.Exclusive = true
		}
		if j.purpose != read && j.purpose != probe {
			f.cfg.Report.Counts.Refreshes.Add(1)
		}
		f.cfg.Report.Trace(ctx, "load", j.ID, o.String())
		f.leases.Drop(j.token)
		f.finish(j, o)
	}
}

// store starts the fill, or after a failure the release, where one is called for.
func (f *Fetcher) store(j *job, r *loaded) {
	r.sent = f.checkpoint(j.ID)
	switch {
	case f.cfg.Bus.IsPending(j.ID):
	// The lease, if any, has survived an invalidation that Redis did not get.
	case r.err != nil || r.degraded:
		if j.next == loadLeased || j.stale != nil {
			r.call = f.cfg.Redis.Release(j.ID, j.token, j.seen)
		}
	case j.next == loadPrivate:
		f.keepPrivate(j.ID, r, j.witness)
	case j.next == loadLeased:
		// Before the fill, which wakes other flights. If it is refused, nobody ever sees this witness.
		if r.fill.Compression == entry.InMemory {
			f.keepPrivate(j.ID, r, r.fill.Witness())
		}
		r.fill.Mark = j.view.Mark()
		r.call = f.cfg.Redis.Fill(j.ID, j.token, r.fill, j.purpose == forced)
	}
}

// recheckLog has the log read beside each fill and release, after all their checkpoints.
// A reader who has its row does not wait for a log that is on a slow primary.
func (f *Fetcher) recheckLog(jobs []*job, results []loaded) {
	var reading *generation.Reading
	for i, j := range jobs {
		if results[i].call == (pipeline.Call{}) {
			continue
		}
		if j.purpose == read && results[i].err == nil && f.cfg.Redis.Slow(f.cfg.Redis.Log.Key()) {
			results[i].unchecked = true
			continue
		}
		if reading == nil {
			reading = f.cfg.Redis.Log.Read()
		}
		j.reading = reading
	}
}

func (f *Fetcher) keepPrivate(id string, r *loaded, witness uint64) {
	if r.fill.Kept > 0 {
		f.cfg.Coder.Private.Put(id, r.row, witness, f.cfg.Redis.TimeIn(r.fill.Fresh))
	}
}

// conclude turns a load and Redis's word on it into an outcome. An AsOf of 0
// stands for the start of the load.
func (f *Fetcher) conclude(ctx context.Context, j *job, r *loaded) flight.Outcome {
	var (
		confirmed  bool
		unanswered error
	)
	if r.call != (pipeline.Call{}) {
		confirmed, unanswered = r.call.Wait(context.Background()).AsBool()
		f.cfg.Report.Refused(ctx, j.ID, unanswered)
		confirmed = confirmed && f.sameGeneration(j)
	}

	switch {
	case r.err != nil:
		return f.concludeFailure(ctx, j, r, confirmed)
	case r.degraded:
		return flight.Outcome{Row: r.row, Exclusive: true, Degraded: true}
	case j.purpose == forced && confirmed:
		f.Forget(j.ID)
		return flight.Outcome{Err: r.pending}
	case j.purpose == forced:
		return flight.Outcome{From: flight.FromRedis, Exclusive: true}
	case j.purpose == warm && unanswered != nil:
		return flight.Outcome{Err: errs.Wrap(cacheerr.ErrUnavailable, unanswered)}
	case confirmed && !r.unchecked:
		// The lease lasted from before the load until the fill, so no invalidation came between.
		// The lease knows nothing of the row's basis, for which the logs must vouch.
		o := flight.Outcome{Row: r.row, Terms: f.terms(j.Key, r.row, r.sent, r.fill.Fresh), AsOf: r.sent.tick, Keep: f.belongsInMemory(j.ID)}
		o.Row.Basis = slices.Clone(r.row.Basis)
		if verdict := f.check(ctx, j, o.Row.Basis, r.sent, true); verdict.Cause == peers.None && verdict.Heeded {
			watch(&o, verdict.Tick, true)
			return o
		}
	}

	// Redis vouches for nothing, so the row is only as current as the start of its load.
	o := flight.Outcome{Row: r.row, Terms: f.terms(j.Key, r.row, r.began, r.fill.Fresh)}
	switch {
	case j.next == loadPrivate || confirmed:
		o.Keep = f.belongsInMemory(j.ID)
	case j.next == loadLocally || unanswered != nil:
		o.Keep = true
	case j.next == loadLeased:
		f.cfg.Report.Counts.RefusedFills.Add(1)
		o.Exclusive = true
	default:
		o.Exclusive = true
	}
	watch(&o, r.news, peers.Heeded(r.row.Basis))
	return o
}

// concludeFailure answers with the stale value if that is allowed, and Redis still holds it.
func (f *Fetcher) concludeFailure(ctx context.Context, j *job, r *loaded, stillThere bool) flight.Outcome {
	allowed := f.cfg.Coder.StaleIfError
	if j.Mode != flight.Plain {
		allowed = f.cfg.Coder.StaleFor(true) // a plain read would have had it without waiting
	}
	servesStale := stillThere && j.stale != nil && f.cfg.Redis.TimeIn(0)-j.stale.since < allowed.Milliseconds()
	servesStale = servesStale && j.view.Covers(j.stale.mark) && f.check(ctx, j, j.stale.Basis, r.sent, true).Cause == peers.None
	if servesStale || j.purpose == background {
		f.cfg.Report.HiddenFailure(ctx, j.ID, r.err)
	}
	if servesStale {
		return j.stale.outcome(r.sent)
	}
	return flight.Outcome{Row: entry.Row{Basis: r.row.Basis}, Err: r.err}
}
