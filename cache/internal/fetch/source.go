package fetch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/cache/internal/report"
	"github.com/shopcache/shopcache/cache/internal/scope"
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
	Load func(ctx context.Context, keys []entry.Key) ([]entry.Row, error)
	// Batches says that Load takes more than one key.
	Batches  bool
	MaxLoads int
	Timeout  time.Duration
}

// limitedSource holds the calls of a Source to its limits.
type limitedSource struct {
	Source
	svc     *service.Service
	flights *flight.Table
	report  *report.Reporter
	owner   string        // of the scopes that it opens
	slots   chan struct{} // one element for each running load
}

// answer is what one call of the source gave.
type answer struct {
	rows     []entry.Row
	degraded bool // they were built on a stale value or a Fallback
	err      error
}

// longest returns how long takeSlot and read can take together.
func (s *limitedSource) longest() time.Duration { return slotWait + s.Timeout }

// takeSlot waits for a slot under MaxLoads, and reports whether it took one.
// A load that has been lent one needs none.
func (s *limitedSource) takeSlot(flights []*flight.Flight) (bool, error) {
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

// read calls the source, and returns by the timeout even if that call does
// not. The slot stays taken until it does, since the source is busy.
func (s *limitedSource) read(ctx context.Context, flights []*flight.Flight, tookSlot bool) (answer, error) {
	keys := make([]entry.Key, len(flights))
	ids := make([]string, len(flights))
	for i, f := range flights {
		keys[i], ids[i] = f.Key, f.ID
	}
	ctx, inside := scope.Enter(ctx, s.owner, ids, true)
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()

	answered := make(chan answer, 1)
	began := time.Now()
	s.report.Counts.Loads.Add(1)
	s.svc.Go(func() {
		a := answer{err: errExited}
		defer func() {
			inside.End()
			a.degraded = inside.Degraded()
			if tookSlot {
				<-s.slots
			}
			answered <- a
		}()
		a.rows, a.err = s.call(ctx, keys)
		s.report.Panicked(ctx, "a load", ids[0], a.err)
	})

	var a answer
	select {
	case a = <-answered:
	case <-ctx.Done():
		a.err = fmt.Errorf("no answer within %v (LoadTimeout): %w", s.Timeout, ctx.Err())
	case <-s.svc.Stopping.Done():
		a.err = cacheerr.ErrClosed
	}
	s.report.Counts.LoadTime.Add(int64(time.Since(began)))
	if a.err != nil {
		s.report.Counts.LoadErrors.Add(1)
		return answer{}, s.failure(a.err)
	}
	return a, nil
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
