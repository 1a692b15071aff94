package region

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/cache/internal/invalidation"
	"github.com/shopcache/shopcache/internal/outpost"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// Past so many waiting keys or prefixes, one Clear stands in for them.
	maxKeys     = 250_000
	maxPrefixes = 1000
	// A long way needs much in flight: up to maxParts parts, of at least partKeys keys.
	partKeys = 250
	maxParts = 16
	// watchEvery is how often a region that is behind is looked at.
	watchEvery = 50 * time.Millisecond
)

// Far is this instance's presence in another region, which is that of an Invalidator.
type Far struct {
	// Name is the same on other instances that have the same Regions. It has no space.
	Name   func() string
	Bus    *invalidation.Bus
	Filter outpost.Filter // that of the Bus; may be nil
	Logger *slog.Logger
}

// region takes invalidations without blocking, and hands them to the far Bus, which retries what fails.
type region struct {
	Far
	all    string        // the start of every id
	again  time.Duration // InvalidateAgain
	failed service.Signal

	mu sync.Mutex
	// A prefix takes a scan of the far Redis, which must not hold up the keys.
	keys, clears lane
	behind       time.Time // since when something is due that the Bus or the Filter is retrying
	repeatAt     time.Time // of what was late; zero while the region is behind
}

// lane is the way of one kind of invalidation.
type lane struct {
	added   service.Signal
	waiting queue
	sending time.Time // the since of the batch that is on its way
	late    queue     // batches that failed at first, with InvalidateAgain
}

func newLane(limit int) lane {
	return lane{added: service.NewSignal(), waiting: queue{limit: limit}, late: queue{limit: limit}}
}

func startRegion(owner *service.Service, far Far, all string, again time.Duration) *region {
	r := &region{Far: far, all: all, again: again, failed: service.NewSignal(), keys: newLane(maxKeys), clears: newLane(maxPrefixes)}
	owner.Go(func() { r.carry(owner.Stopping, &r.keys, r.sendKeys) })
	owner.Go(func() { r.carry(owner.Stopping, &r.clears, r.sendClears) })
	owner.Go(func() { r.watch(owner.Stopping) })
	return r
}

func (r *region) post(l *lane, items ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l.waiting.add(items...)
	l.added.Raise()
}

func (r *region) carry(ctx context.Context, l *lane, send func(context.Context, queue) error) {
	for {
		select {
		case <-l.added:
		case <-ctx.Done():
			return
		}
		r.mu.Lock()
		batch := l.waiting.take()
		l.sending = batch.since
		r.mu.Unlock()

		slices.Sort(batch.items)
		batch.items = slices.Compact(batch.items)
		err := send(ctx, batch)

		r.mu.Lock()
		l.sending = time.Time{}
		if err != nil {
			r.fallBehind(batch.since, l, batch.items...)
		}
		r.mu.Unlock()
	}
}

func (r *region) sendKeys(ctx context.Context, batch queue) error {
	if batch.overflow {
		r.lose(batch.since, "too many keys were waiting")
		return nil
	}
	var parts errgroup.Group
	for part := range slices.Chunk(batch.items, max(partKeys, len(batch.items)/maxParts+1)) {
		parts.Go(func() error { return r.Bus.Changed(ctx, part) })
	}
	return parts.Wait()
}

func (r *region) sendClears(ctx context.Context, batch queue) (err error) {
	if batch.overflow || slices.Contains(batch.items, r.all) {
		batch.items = []string{r.all}
	}
	for _, start := range batch.items {
		if failure := r.Bus.Clear(ctx, start); failure != nil {
			err = failure
		}
	}
	return err
}

// lose makes up for keys that can no longer be named.
func (r *region) lose(since time.Time, cause string) {
	r.Logger.Warn("a region has missed invalidations, so its cache is cleared, and any Filter there needs a Rebuild", "cause", cause)
	if r.Filter != nil {
		r.Filter.Lose()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clears.waiting.add(r.all)
	r.clears.added.Raise()
	r.fallBehind(since, &r.clears, r.all)
}

// fallBehind needs the mutex.
func (r *region) fallBehind(since time.Time, l *lane, items ...string) {
	r.behind, r.repeatAt = earlier(r.behind, since), time.Time{}
	if r.again > 0 {
		l.late.add(items...)
	}
	r.failed.Raise()
}

func (r *region) watch(ctx context.Context) {
	for {
		select {
		case <-r.failed:
		case <-ctx.Done():
			return
		}
		for ctx.Err() == nil && !r.catchUp() {
			service.Sleep(ctx, watchEvery)
		}
	}
}

// catchUp reports whether all that was late has been delivered, and queued for its repeat.
//
// A partition holds up an invalidation and its repeat alike, and both arrive when it ends. The
// database replica there has been cut off too, and is only then beginning to catch up. So
// what was late is sent once more, InvalidateAgain after it has arrived.
func (r *region) catchUp() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.repeatAt.IsZero() {
		clearing := !r.clears.waiting.since.IsZero() || !r.clears.sending.IsZero()
		if clearing || r.Bus.Backlog() != (invalidation.Backlog{}) || r.Filter != nil && r.Filter.Pending() {
			return false
		}
		r.behind, r.repeatAt = time.Time{}, time.Now().Add(r.again)
	}
	if time.Now().Before(r.repeatAt) {
		return false
	}
	for _, l := range []*lane{&r.keys, &r.clears} {
		late := l.late.take()
		if late.overflow {
			l, late.items = &r.clears, []string{r.all}
		}
		l.waiting.add(late.items...)
		l.added.Raise()
	}
	return true
}

// status returns since when the oldest undelivered invalidation has waited, or the
// zero time, and whether anything is left to send, now or later.
func (r *region) status() (oldest time.Time, owed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	oldest = r.behind
	for _, l := range []*lane{&r.keys, &r.clears} {
		oldest = earlier(oldest, earlier(l.waiting.since, l.sending))
		owed = owed || !l.late.since.IsZero()
	}
	return oldest, owed || !oldest.IsZero()
}

func (r *region) owed() bool {
	_, owed := r.status()
	return owed
}
