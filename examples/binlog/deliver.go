package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shopcache/shopcache/examples/internal/wait"
)

const (
	// maxWaiting bounds the keys between the two passes. Past it, reading waits.
	maxWaiting = 1_000_000
	// tick is how often the second pass runs, and so how often a position is saved.
	tick = 50 * time.Millisecond
)

// firstPass invalidates changes as they arrive.
func (f *follower) firstPass(ctx context.Context, changes <-chan change, waiting *delayLine) error {
	for {
		var batch change
		select {
		case batch = <-changes:
		case <-ctx.Done():
			return ctx.Err()
		}
		for n := len(changes); n > 0 && batch.size() < batchKeys; n-- {
			batch.merge(<-changes)
		}
		if err := batch.invalidate(ctx); err != nil {
			return err
		}
		if err := waiting.push(ctx, batch, time.Now().Add(f.again)); err != nil {
			return err
		}
	}
}

// secondPass repeats each change after a delay, and only then saves its position.
// The server sends an event before its commit is visible, so a load just after the
// first pass can cache the old row again, and a filter's rebuild can miss a new one.
func (f *follower) secondPass(ctx context.Context, waiting *delayLine) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var done, saved position
	for failing := false; ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		if batch, ok := waiting.popDue(); ok {
			if err := f.finish(ctx, batch); err != nil {
				return err
			}
			done = batch.upTo
		}
		if done == saved {
			continue
		}
		// A full Redis refuses this and still takes invalidations, so go on.
		err := f.bookmark.save(ctx, done)
		if err == nil {
			saved = done
		} else if !failing && ctx.Err() == nil {
			f.logger.Warn("cannot save the position", "error", err)
		}
		failing = err != nil
	}
}

func (f *follower) finish(ctx context.Context, batch change) error {
	if err := batch.invalidate(ctx); err != nil {
		return err
	}
	for t, cause := range batch.whole {
		switch err := f.rebuild(ctx, t); {
		case errors.Is(err, errNoTable): // its return will be in the log
			f.logger.Warn("cleared the caches", "table", t.String(), "cause", errNoTable)
		case err != nil:
			return fmt.Errorf("after clearing the caches of %s: %w", t, err)
		default:
			f.logger.Warn("cleared the caches", "table", t.String(), "cause", cause, "rebuilt_filter", t.members != nil)
		}
	}
	return nil
}

// rebuild checks a table that may have a new shape, and rebuilds its filter. It
// retries in place, since a replay would clear the caches again each time.
func (f *follower) rebuild(ctx context.Context, t *table) error {
	for pause := firstPause; ; pause = min(2*pause, time.Minute) {
		err := f.db.checkTable(ctx, t.mapping)
		if err == nil && t.members != nil {
			err = t.members.Rebuild(ctx, f.db.keys(ctx, t.mapping))
		}
		if err == nil || isSetupError(err) || errors.Is(err, errNoTable) || ctx.Err() != nil {
			return err
		}
		f.logger.Warn("cannot rebuild yet; second invalidations wait for it", "table", t.String(), "error", err)
		if !wait.For(ctx, pause) {
			return ctx.Err()
		}
	}
}

// delayLine holds changes until their second pass is due.
type delayLine struct {
	room  *semaphore.Weighted
	mu    sync.Mutex
	queue []delayed
}

type delayed struct {
	change
	due time.Time
}

func newDelayLine() *delayLine { return &delayLine{room: semaphore.NewWeighted(maxWaiting)} }

func (d delayed) weight() int64 { return min(int64(d.size())+1, maxWaiting) }

func (l *delayLine) push(ctx context.Context, c change, due time.Time) error {
	item := delayed{c, due}
	if err := l.room.Acquire(ctx, item.weight()); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue = append(l.queue, item)
	return nil
}

// popDue returns all that is due as one change.
func (l *delayLine) popDue() (batch change, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for now := time.Now(); len(l.queue) > 0 && !l.queue[0].due.After(now); ok = true {
		batch.merge(l.queue[0].change)
		l.room.Release(l.queue[0].weight())
		l.queue[0] = delayed{}
		l.queue = l.queue[1:]
	}
	return batch, ok
}
