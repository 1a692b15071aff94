package harness

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// warmUpShare is the warm-up's length as a fraction of the measured time.
const warmUpShare = 4

// A Load is an operation that several goroutines repeat.
type Load struct {
	Goroutines int

	// Latency adds [P99]. It reads the clock around every operation, which is
	// too dear for operations under a microsecond or so.
	Latency bool

	// Op does one operation and checks its result. No two calls in a Drive get
	// the same n, and n modulo Goroutines is the number of the goroutine.
	Op func(n int) error
}

// Drive repeats the load's operation, first to warm up and then under
// [Turn.Measure]. It also returns the number of calls, warm-up included, for
// checking against a side's own counters.
func (t *Turn) Drive(load Load) (figures Figures, calls int, err error) {
	workers := make([]worker, load.Goroutines)
	for i := range workers {
		workers[i].next = i
	}
	warmUp, err := load.repeat(t.ctx, workers, t.cfg.TurnTime/warmUpShare)
	if err != nil {
		return nil, 0, err
	}
	for i := range workers {
		// Make room beforehand, so that the side is not charged for it.
		workers[i].latencies = make([]time.Duration, 0, 2*warmUpShare*len(workers[i].latencies))
	}

	var measured int
	figures, err = t.Measure(func() (int, error) {
		measured, err = load.repeat(t.ctx, workers, t.cfg.TurnTime)
		return measured, err
	})
	if err != nil {
		return nil, 0, err
	}
	if load.Latency {
		var all []time.Duration
		for _, w := range workers {
			all = append(all, w.latencies...)
		}
		slices.Sort(all)
		figures[P99] = milliseconds(percentile(all, 99))
	}
	return figures, warmUp + measured, nil
}

// A worker is what one goroutine carries from the warm-up to the measurement.
type worker struct {
	next      int
	latencies []time.Duration
}

// repeat runs every worker for the given time, and for one operation at least.
func (l Load) repeat(ctx context.Context, workers []worker, length time.Duration) (int, error) {
	group, running := errgroup.WithContext(ctx)
	running, cancel := context.WithTimeout(running, length)
	defer cancel()
	var stop atomic.Bool // cheaper to poll than a context
	context.AfterFunc(running, func() { stop.Store(true) })

	var calls atomic.Int64
	for i := range workers {
		group.Go(func() error {
			w, err := l.work(workers[i], &stop)
			calls.Add(int64((w.next - workers[i].next) / l.Goroutines))
			workers[i] = w
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	return int(calls.Load()), ctx.Err()
}

// work takes and returns a copy, so that goroutines write to no shared cache line.
func (l Load) work(w worker, stop *atomic.Bool) (worker, error) {
	for {
		var err error
		if l.Latency {
			began := time.Now()
			err = l.Op(w.next)
			w.latencies = append(w.latencies, time.Since(began))
		} else {
			err = l.Op(w.next)
		}
		w.next += l.Goroutines
		if err != nil || stop.Load() {
			return w, err
		}
	}
}

// Each calls op once for every n from 0 to count-1, on several goroutines.
// It stops at the first error.
func (t *Turn) Each(count, goroutines int, op func(n int) error) error {
	group, ctx := errgroup.WithContext(t.ctx)
	for first := range goroutines {
		group.Go(func() error {
			for n := first; n < count && ctx.Err() == nil; n += goroutines {
				if err := op(n); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}
