package fetch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shopcache/shopcache/cache/internal/basis"
	"github.com/shopcache/shopcache/cache/internal/budget"
	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/cache/internal/report"
	"github.com/shopcache/shopcache/cache/internal/rest"
	"github.com/shopcache/shopcache/cache/internal/scope"
	"github.com/shopcache/shopcache/cache/internal/spans"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/service"
)

// slotWait is how long a load waits for a slot under MaxLoads.
const slotWait = time.Second

var errExited = errors.New("its goroutine exited")

// Source is the application's Load and LoadMany, with their limits.
type Source struct {
	Name string
	// Load returns a row for each key, which is the Loader's own copy. It may panic.
	Load   func(ctx context.Context, keys []entry.Key) ([]entry.Row, error)
	Fleet  *budget.Budget // nil without MaxFleetLoads
	Tracer *spans.Tracer  // nil without a TracerProvider
	// Batches says that Load takes more than one key.
	Batches  bool
	MaxLoads int
	Timeout  time.Duration
	// Window is how long a load waits for others to share its call.
	Window time.Duration
}

// limitedSource holds the calls of a Source to its limits.
type limitedSource struct {
	Source
	svc     *service.Service
	flights *flight.Table
	report  *report.Reporter
	owner   string        // of the scopes that it opens
	slots   chan struct{} // one element for each running load
	calls   sourceCalls
	rest    *rest.Breaker
}

// answer is what one call of the source gave.
type answer struct {
	rows     []entry.Row
	degraded bool        // they were built on a stale value or a Fallback
	basis    basis.Basis // what the call read through Loaders
	err      error
}

// longest returns how long a load can take, with all its waits.
func (s *limitedSource) longest() time.Duration {
	call := slotWait + s.Timeout
	if s.Window > 0 {
		return s.Window + 2*call // a shared call that fails is followed by one for each part
	}
	return call
}

// admit is takeSlot, unless the load is to rest. Warm and Refresh go ahead, since the
// application has asked for just those loads. So does a probe, which may end the rest.
func (s *limitedSource) admit(jobs []*job, flights []*flight.Flight) (tookSlot bool, _ error) {
	if p := jobs[0].purpose; p == warm || p == forced || p == probe {
		return s.takeSlot(flights)
	}
	var room [1]string
	if cause := s.rest.Admit(appendIDs(room[:0], jobs)); cause != nil {
		s.report.Counts.RestedLoads.Add(1)
		return false, errs.Wrapf(cacheerr.ErrResting, "%s last failed with: %w", s.Name, cause)
	}
	return s.takeSlot(flights)
}

// takeLocalSlot waits for a slot under MaxLoads, and reports whether it took one.
// A load that has been lent one needs none.
func (s *limitedSource) takeLocalSlot(flights []*flight.Flight) (bool, error) {
	lent := func() bool { return slices.ContainsFunc(flights, (*flight.Flight).HasSlot) }
	if lent() {
		return false, nil
	}
	select {
	case s.slots <- struct{}{}:
		return true, nil
	default:
	}

	news := s.flights.Listen(flights)
	patience := time.After(slotWait)
	for !lent() {
		select {
		case s.slots <- struct{}{}:
			return true, nil
		case <-news:
		case <-s.svc.Closing.Done():
			return false, cacheerr.ErrClosed
		case <-patience:
			s.report.Counts.Overloads.Add(1)
			return false, errs.Wrapf(cacheerr.ErrOverloaded, "%s has had %d running for %v (MaxLoads)", s.Name, s.MaxLoads, slotWait)
		}
	}
	return false, nil
}

// read calls the source on this goroutine, which must be one of the service's background,
// and passes the answer to then. If the call outlasts the timeout or Close, then gets an
// error on another goroutine instead. The slot stays taken, since the source is still busy.
func (s *limitedSource) read(ctx context.Context, flights []*flight.Flight, why purpose, tookSlot bool, then func(answer)) {
	c := &sourceCall{began: time.Now(), then: then}
	keys, ids := c.oneKey[:0], c.oneID[:0]
	for _, f := range flights {
		keys, ids = append(keys, f.Key), append(ids, f.ID)
	}
	c.ids = ids
	if s.Tracer != nil {
		ctx, c.span = s.Tracer.Load(ctx, flights, purposeWords[why])
	}
	ctx, inside := scope.Enter(ctx, s.owner, ids, true)
	c.ctx, c.cancel = context.WithDeadline(ctx, c.began.Add(s.Timeout))
	s.report.Counts.Loads.Add(1)
	watched := s.calls.add(c)

	a := answer{err: errExited}
	defer func() {
		inside.End()
		a.degraded, a.basis = inside.Degraded(), inside.Basis()
		if tookSlot {
			s.freeSlot()
		}
		if !watched || s.calls.take(c) {
			s.end(c, a)
		}
	}()
	if !watched {
		a.err = cacheerr.ErrClosed
		return
	}
	a.rows, a.err = s.call(c.ctx, keys)
	s.report.Panicked(ctx, "a load", ids[0], a.err)
}

// end passes a call's answer on, unless it comes too late.
func (s *limitedSource) end(c *sourceCall, a answer) {
	if late := c.ctx.Err(); late != nil {
		a.err = fmt.Errorf("no answer within %v (LoadTimeout): %w", s.Timeout, late)
	}
	c.cancel()
	s.report.Counts.LoadTime.Add(int64(time.Since(c.began)))
	s.report.Loads.Since(c.ctx, c.began)
	c.span.End(a.err)
	s.note(c.ids, a.err)
	if a.err != nil {
		s.report.Counts.LoadErrors.Add(1)
		a = answer{basis: a.basis, err: s.failure(a.err)}
	}
	c.then(a)
}

// note tells the breaker of a call's end. ErrNotFound from LoadMany is left
// out, or a rest would pass it on to keys that have a row.
func (s *limitedSource) note(ids []string, err error) {
	switch {
	case err == nil:
		s.rest.Succeeded(ids)
	case !errors.Is(err, cacheerr.ErrNotFound):
		s.rest.Failed(ids, err)
	}
}

// watch ends the calls that outlast the timeout, and at last those that outlast Close.
// All have the same timeout, so none that begins during a sleep is due before its end.
func (s *limitedSource) watch() {
	for pause := s.Timeout; service.Sleep(s.svc.Stopping, pause); {
		var overdue []*sourceCall
		overdue, pause = s.calls.takeOlder(s.Timeout)
		for _, c := range overdue {
			s.svc.Go(func() {
				<-c.ctx.Done() // its own timer is due too
				s.end(c, answer{})
			})
		}
	}
	for c := range s.calls.close() {
		s.svc.Go(func() { s.end(c, answer{err: cacheerr.ErrClosed}) })
	}
}

func (s *limitedSource) call(ctx context.Context, keys []entry.Key) (_ []entry.Row, err error) {
	defer service.Recover(&err, "the load")
	return s.Load(ctx, keys)
}

func (s *limitedSource) failure(cause error) error {
	return fmt.Errorf("cache: loading %s: %w", s.Name, cause)
}

// averageLoad returns how long a load has taken so far.
func (s *limitedSource) averageLoad() time.Duration {
	return time.Duration(s.report.Counts.LoadTime.Load() / max(s.report.Counts.Loads.Load(), 1))
}
