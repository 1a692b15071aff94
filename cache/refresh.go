package cache

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/shopcache/shopcache/internal/service"
)

// Refresh loads up to 100,000 keys again and caches the results. Readers on all
// instances get the old values meanwhile, and the new ones afterwards, as after
// [Loader.Write]. After a commit, call Invalidate instead.
//
// A key whose load fails keeps its old value, and the first such error is
// returned. One whose result Redis does not take is invalidated.
func (l *Loader[K, V]) Refresh(ctx context.Context, keys ...K) error {
	if !l.svc.Enter() {
		return ErrClosed
	}
	defer l.svc.Leave()
	requests, err := l.requests(keys)
	if err != nil {
		return err
	}
	l.reload(ctx, requests, lookup[V]{next: acquire, purpose: forced})

	var unchanged []string
	for _, r := range requests {
		if err = cmp.Or(err, r.outcome.err); r.outcome.origin == fromRedis {
			unchanged = append(unchanged, r.id)
		}
	}
	return cmp.Or(err, l.invalidate(ctx, unchanged))
}

// reload gives each request a flight of its own that starts as told, and an
// outcome. It leaves most of MaxLoads to readers.
func (l *Loader[K, V]) reload(ctx context.Context, requests []request[K, V], start lookup[V]) {
	ctx = outsideScopes(ctx)
	l.inChunks(requests, max(l.cfg.MaxLoads/8, 1), func(chunk []request[K, V]) {
		err := l.admit(ctx)
		led := make([]*flight[K, V], len(chunk))
		if err == nil {
			for i, r := range chunk {
				led[i] = l.flights.detached(r.key, r.id, plain)
				led[i].lookup = start
			}
			l.launch(ctx, led)
		}
		for i := range chunk {
			if err == nil {
				chunk[i].outcome = l.flights.wait(ctx, seat[K, V]{flight: led[i]})
			}
			if chunk[i].outcome == nil {
				chunk[i].outcome = &outcome[V]{err: cmp.Or(err, ctx.Err())}
			}
		}
	})
}

// refreshes is the set of ids that this instance is refreshing behind their readers.
type refreshes struct {
	mu   sync.Mutex
	ids  map[string]bool
	jobs int
}

// refresh reloads the keys of flights that found a stale value, or a hot one
// near its end. With MaxLoads refreshes under way it does nothing, and a later
// read tries again.
func (l *Loader[K, V]) refresh(ctx context.Context, due []*flight[K, V]) {
	if len(due) == 0 || !l.svc.Enter() {
		return
	}
	defer l.svc.Leave()
	r := &l.refreshes
	r.mu.Lock()
	defer r.mu.Unlock()

	var (
		started []*flight[K, V]
		pause   time.Duration
	)
	for _, old := range due {
		if r.jobs < l.cfg.MaxLoads && !r.ids[old.id] {
			r.ids[old.id] = true
			f := l.flights.detached(old.key, old.id, plain)
			f.lookup = lookup[V]{next: acquire, seen: old.lookup.seen, purpose: behind}
			started, pause = append(started, f), max(pause, l.pauseAfter(old))
		}
	}
	if len(started) == 0 {
		return
	}
	r.jobs++
	l.svc.Continue(func() {
		ctx := outsideScopes(context.WithoutCancel(ctx))
		l.drive(ctx, slices.Clone(started))
		if slices.ContainsFunc(started, func(f *flight[K, V]) bool { return l.flights.wait(ctx, seat[K, V]{flight: f}).copy == nil }) {
			service.Sleep(l.svc.Closing, pause)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.jobs--
		for _, f := range started {
			delete(r.ids, f.id)
		}
	})
}

// warming is the start of a flight that loads a key unless it stays fresh for so long.
func warming[V any](wanted time.Duration) lookup[V] {
	return lookup[V]{next: acquire, purpose: warm, wanted: wanted}
}
