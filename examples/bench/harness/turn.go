package harness

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/redis/rueidis"
)

// A Turn is one side's go at a row.
type Turn struct {
	ctx      context.Context
	cfg      Config
	cleanups []func() error
}

// Context ends when the run is interrupted or the row is out of time. It is for set-up and checks: some
// clients take a slower path with a context that can end, so measured calls
// choose their own.
func (t *Turn) Context() context.Context { return t.ctx }

// Addr is the address of the Redis server.
func (t *Turn) Addr() string { return t.cfg.Addr }

// Size scales a count of keys or orders, so that a test can run a row quickly.
func (t *Turn) Size(full int) int { return max(1, full/max(1, t.cfg.Shrink)) }

// Span scales a length of time as Size does a count.
func (t *Turn) Span(full time.Duration) time.Duration { return time.Duration(t.Size(int(full))) }

// Stretch makes [Turn.Drive] take so many times as long, for work that settles slowly.
func (t *Turn) Stretch(factor int) { t.cfg.TurnTime *= time.Duration(factor) }

// Cleanup registers a function for the end of the turn. The last one registered
// runs first, and an error fails the run.
func (t *Turn) Cleanup(fn func() error) { t.cleanups = append(t.cleanups, fn) }

func (t *Turn) close() error {
	var err error
	for _, fn := range slices.Backward(t.cleanups) {
		err = errors.Join(err, fn())
	}
	return err
}

// Measure times work, which returns how many operations it did, and yields
// [Rate], [Time] and [Allocs]. Allocations are those of the whole process.
func (t *Turn) Measure(work func() (ops int, err error)) (Figures, error) {
	runtime.GC()
	if err := t.cfg.Profile.start(); err != nil {
		return nil, err
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	began := time.Now()
	ops, err := work()
	elapsed := time.Since(began)
	runtime.ReadMemStats(&after)
	if err := errors.Join(err, t.cfg.Profile.stop()); err != nil {
		return nil, err
	}
	return perOperation(ops, elapsed, after.Mallocs-before.Mallocs), nil
}

// LiveHeap returns the bytes of Go heap that are still reachable.
func LiveHeap() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool keeps its contents for one collection
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// FlushRedis removes every key.
func (t *Turn) FlushRedis() error {
	admin := t.cfg.Admin
	if err := admin.Do(t.ctx, admin.B().Flushall().Sync().Build()).Error(); err != nil {
		return fmt.Errorf("flush Redis: %w", err)
	}
	return nil
}

// Admin returns a client for set-up and checks, apart from the measured ones.
func (t *Turn) Admin() rueidis.Client { return t.cfg.Admin }
