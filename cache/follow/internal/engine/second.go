package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// maxWaitingBytes bounds the changes between the two passes: over a million short keys. Past it, reading waits.
	maxWaitingBytes = 48 << 20
	// tick is how often the second pass runs, and so how often a position is saved.
	tick = 50 * time.Millisecond
	// repeatLogAfter spares the log when every row of a table has the same trouble.
	repeatLogAfter = 10 * time.Second
)

// secondPass repeats each change that is due, and only then saves its position. The repeat is
// for loads from a replica, and for commits of which the server cannot say when they show.
func (f *Follower) secondPass(ctx context.Context, waiting *delayLine, feed *Feed) error {
	for _, t := range f.Tables { // another follower may have been the one to see them change
		problem, err := f.recheck(ctx, t)
		if err != nil {
			return err
		}
		if !errors.Is(problem, ErrNoTable) {
			f.note(t, problem)
		}
	}
	var done, saved Position
	saving := service.Trouble{Logger: f.logger, Begins: "cannot save the position", Ends: "the position is saved again"}
	logged := map[*Table]clearing{}
	for service.Sleep(ctx, tick) {
		batch := waiting.popDue()
		if err := f.finish(ctx, batch, logged); err != nil {
			return err
		}
		if batch.UpTo != nil {
			done = batch.UpTo
		}
		if done == saved {
			continue
		}
		// A full Redis refuses this and still takes invalidations, so go on.
		err := feed.Bookmark.saveUnlisted(ctx, f.Tables)
		if err == nil {
			err = feed.Bookmark.Save(ctx, done)
		}
		saving.Note(ctx, err)
		if err == nil {
			saved = done
		}
		if ctx.Err() == nil {
			feed.done.Store(new(done))
		}
	}
	return ctx.Err()
}

// clearing is the last clear of a table that was logged.
type clearing struct {
	cause string
	at    time.Time
}

// finish checks the cleared tables before the repeat, so that the repeat covers
// whatever the stream has missed by going on with their old definitions.
func (f *Follower) finish(ctx context.Context, batch Change, logged map[*Table]clearing) error {
	problems := map[*Table]error{}
	for t := range batch.whole {
		switch problem, err := f.recheck(ctx, t); {
		case err != nil:
			return err
		case errors.Is(problem, ErrNoTable):
			batch.whole[t] = problem
		default:
			problems[t] = problem
		}
	}
	if batch.Again > 0 {
		if err := batch.send(ctx, f.courier); err != nil {
			return err
		}
	}
	if err := f.insist(ctx, "give up a filter", func() error { return batch.giveUpFilters(ctx, f.courier) }); err != nil {
		return err
	}
	for t, cause := range batch.whole {
		f.counts.clears.Add(1)
		if last := logged[t]; last.cause != cause.Error() || time.Since(last.at) > repeatLogAfter {
			logged[t] = clearing{cause.Error(), time.Now()}
			f.logger.Warn("cleared the caches", "table", t.String(), "cause", cause, service.StackOf(cause))
		}
	}
	for t, problem := range problems {
		f.note(t, problem)
	}
	return nil
}

// recheck returns the table's ErrSetup, or nil. It waits out a lock on the table, and fails only when ctx ends.
func (f *Follower) recheck(ctx context.Context, t *Table) (problem, err error) {
	err = f.insist(ctx, "check "+t.String(), func() error {
		if problem = f.db.Recheck(ctx, t); errors.Is(problem, follow.ErrSetup) {
			return nil
		}
		return problem
	})
	return problem, err
}

// insist retries in place, while the first pass goes on. A replay would clear the caches again each time.
func (f *Follower) insist(ctx context.Context, what string, try func() error) error {
	trouble := service.Trouble{Logger: f.logger, Begins: "cannot " + what + " yet; the position waits for that", Ends: "could " + what}
	for failures := 1; ; failures++ {
		err := try()
		trouble.Note(ctx, err)
		if err == nil || !service.Sleep(ctx, service.Backoff(failures)) {
			return err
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
	Change
	due time.Time
}

func newDelayLine() *delayLine { return &delayLine{room: semaphore.NewWeighted(maxWaitingBytes)} }

func (d delayed) room() int64 { return min(d.weight(), maxWaitingBytes) }

func (l *delayLine) push(ctx context.Context, c Change, due time.Time) error {
	item := delayed{c, due}
	if err := l.room.Acquire(ctx, item.room()); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue = append(l.queue, item)
	return nil
}

// popDue returns all that is due as one change.
func (l *delayLine) popDue() (batch Change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for now := time.Now(); len(l.queue) > 0 && !l.queue[0].due.After(now); {
		first := l.queue[0]
		batch.Merge(first.Change)
		if first.UpTo != nil {
			batch.UpTo = first.UpTo
		}
		l.room.Release(first.room())
		l.queue[0] = delayed{}
		l.queue = l.queue[1:]
	}
	return batch
}
