package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/examples/bench/harness"
)

const (
	oldPrice, newPrice = "old price", "new price"
	priceKey           = "price"

	// settling is left for what an experiment cannot see from outside: that a caller
	// has begun to wait, or that a message has arrived.
	settling     = 500 * time.Millisecond
	readDeadline = 5 * time.Second

	crowd   = 200
	waiters = 50

	oldInstances harness.Metric = "of 4 old"
	sourceLoads  harness.Metric = "loaded"
	failedCalls  harness.Metric = "of 50 failed"
	slowest      harness.Metric = "ms at most"

	behaviourNote = "Each instance has its own Redis client. go-redis/cache reads with `Once` and has its README's " +
		"local level; rueidisaside has its defaults; sturdyc reads with `GetOrFetch`, has Redis as its distributed storage, " +
		"and is invalidated there and in its own memory. Old values are counted half a second after the invalidation, " +
		"with a read on each instance. With Redis killed, 50 keys are read at once, each with a deadline of 5 s."
)

// An experiment arranges one situation for one kind of cache, and counts what came of it.
type experiment func(*harness.Turn, instanceOpener) (harness.Figures, error)

func behaviourRows() []harness.Row {
	row := func(name string, run experiment, metric harness.Metric, also ...harness.Metric) harness.Row {
		row := harness.Row{Name: "behaviour: " + name, Note: behaviourNote, Against: harness.Nothing, Metric: metric, Also: also, MaxRounds: 1}
		for _, side := range behaviourSides {
			row.Sides = append(row.Sides, harness.Side{Name: side.name, Run: func(t *harness.Turn) (harness.Figures, error) {
				return run(t, side.open)
			}})
		}
		return row
	}
	return []harness.Row{
		row("a load of the old row ends after the invalidation", slowLoad, oldInstances),
		row("an invalidation of a value that four instances have read", heldCopies, oldInstances),
		row("a stampede of 200 callers over four instances", stampede, sourceLoads),
		row("the first caller cancels while others wait for its load", firstCancels, failedCalls),
		row("Redis is down, keys read before", redisDown(true), failedCalls, slowest),
		row("Redis is down, new keys", redisDown(false), failedCalls, slowest),
	}
}

// A gatedRow is a database row whose readers see its value at once, and return
// only when the gate is open or their context ends.
type gatedRow struct {
	changed atomic.Bool
	loads   atomic.Int64
	gate    chan struct{}
	open    func()
}

func newGatedRow(t *harness.Turn) *gatedRow {
	row := &gatedRow{gate: make(chan struct{})}
	row.open = sync.OnceFunc(func() { close(row.gate) })
	closeWithTurn(t, row.open)
	return row
}

func (r *gatedRow) load(ctx context.Context, _ string) (string, error) {
	value := oldPrice
	if r.changed.Load() {
		value = newPrice
	}
	r.loads.Add(1)
	select {
	case <-r.gate:
		return value, ctx.Err()
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (r *gatedRow) awaitLoad() error {
	return waitUntil("a load began", func() (bool, error) { return r.loads.Load() > 0, nil })
}

func openFleet(t *harness.Turn, open instanceOpener) (row *gatedRow, fleet [fleetSize]instance, err error) {
	row = newGatedRow(t)
	for i := 0; i < len(fleet) && err == nil; i++ {
		fleet[i], err = open(t, site{t.Addr(), row.load, patience})
	}
	return row, fleet, err
}

// launch makes so many reads at once, which all want the old price. It returns
// when they have started, with a function that waits for their errors.
func launch(count int, read func(n int) (string, error)) (wait func() []error) {
	failures := make([]error, count)
	var started, ended sync.WaitGroup
	started.Add(count)
	for n := range count {
		ended.Go(func() {
			started.Done()
			var value string
			if value, failures[n] = read(n); failures[n] == nil && value != oldPrice {
				failures[n] = fmt.Errorf("read %q", value)
			}
		})
	}
	started.Wait()
	return func() []error {
		ended.Wait()
		return slices.DeleteFunc(failures, func(err error) bool { return err == nil })
	}
}

func slowLoad(t *harness.Turn, open instanceOpener) (harness.Figures, error) {
	row, fleet, err := openFleet(t, open)
	if err != nil {
		return nil, err
	}
	ended := make(chan error, 1)
	go func() {
		_, err := fleet[0].get(t.Context(), priceKey) // it began before the change, so either price is right
		ended <- err
	}()
	if err := row.awaitLoad(); err != nil {
		return nil, err
	}
	row.changed.Store(true)
	err = fleet[1].invalidate(t.Context(), priceKey)
	row.open()
	if err := errors.Join(err, <-ended); err != nil {
		return nil, err
	}
	return countOld(t, fleet)
}

func heldCopies(t *harness.Turn, open instanceOpener) (harness.Figures, error) {
	row, fleet, err := openFleet(t, open)
	if err != nil {
		return nil, err
	}
	row.open()
	if before, err := countOld(t, fleet); err != nil || before[oldInstances] != fleetSize {
		return nil, errors.Join(errors.New("not every instance read the first price"), err)
	}
	time.Sleep(t.Span(settling)) // sturdyc writes to Redis in the background
	row.changed.Store(true)
	if err := fleet[0].invalidate(t.Context(), priceKey); err != nil {
		return nil, err
	}
	return countOld(t, fleet)
}

func countOld(t *harness.Turn, fleet [fleetSize]instance) (harness.Figures, error) {
	time.Sleep(t.Span(settling))
	figures := harness.Figures{oldInstances: 0}
	for _, member := range fleet {
		switch value, err := member.get(t.Context(), priceKey); {
		case err != nil:
			return nil, err
		case value == oldPrice:
			figures[oldInstances]++
		case value != newPrice:
			return nil, fmt.Errorf("read %q", value)
		}
	}
	return figures, nil
}

func stampede(t *harness.Turn, open instanceOpener) (harness.Figures, error) {
	row, fleet, err := openFleet(t, open)
	if err != nil {
		return nil, err
	}
	wait := launch(crowd, func(n int) (string, error) { return fleet[n%fleetSize].get(t.Context(), priceKey) })
	err = row.awaitLoad()
	time.Sleep(t.Span(settling))
	row.open()
	err = errors.Join(append(wait(), err)...)
	return harness.Figures{sourceLoads: float64(row.loads.Load())}, err
}

func firstCancels(t *harness.Turn, open instanceOpener) (harness.Figures, error) {
	row := newGatedRow(t)
	member, err := open(t, site{t.Addr(), row.load, patience})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	first := launch(1, func(int) (string, error) { return member.get(ctx, priceKey) })
	if err := row.awaitLoad(); err != nil {
		return nil, err
	}
	others := launch(waiters, func(int) (string, error) { return member.get(t.Context(), priceKey) })
	time.Sleep(t.Span(settling))
	cancel()
	err = errors.Join(first()...)
	row.open()
	failed := len(others())
	if !errors.Is(err, context.Canceled) {
		return nil, errors.Join(errors.New("the first caller did not end with its context"), err)
	}
	return harness.Figures{failedCalls: float64(failed)}, nil
}

func redisDown(readBefore bool) experiment {
	return func(t *harness.Turn, open instanceOpener) (harness.Figures, error) {
		server, err := launchRedis(t)
		if err != nil {
			return nil, err
		}
		row := newGatedRow(t)
		row.open()
		member, err := open(t, site{addr: server.Addrs()[0], load: row.load})
		if err != nil {
			return nil, err
		}
		readKeys := func(ctx context.Context, first int) []error {
			return launch(waiters, func(n int) (string, error) { return member.get(ctx, productKey(first+n)) })()
		}
		// Twice, because rueidisaside keeps a copy only of what it has read from Redis.
		if err := errors.Join(append(readKeys(t.Context(), 0), readKeys(t.Context(), 0)...)...); err != nil {
			return nil, err
		}
		server.Kill(0)
		time.Sleep(t.Span(settling))

		first := waiters
		if readBefore {
			first = 0
		}
		ctx, cancel := context.WithTimeout(t.Context(), t.Span(readDeadline))
		defer cancel()
		began := time.Now()
		failed := len(readKeys(ctx, first))
		return harness.Figures{failedCalls: float64(failed), slowest: time.Since(began).Seconds() * 1000}, nil
	}
}
