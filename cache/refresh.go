package cache

import (
	"context"
	"slices"
	"sync"
)

// refreshes is the set of ids that this instance is refreshing.
type refreshes struct {
	mu   sync.Mutex
	ids  map[string]bool
	jobs int
}

// refresh reloads, behind their callers' backs, the keys of flights that landed
// with a stale value. With MaxLoads refreshes under way it does nothing, and a
// later read tries again.
func (l *Loader[K, V]) refresh(ctx context.Context, stale []*flight[K, V]) {
	if len(stale) == 0 || !l.work.Enter() {
		return
	}
	defer l.work.Leave()
	r := &l.refreshes
	r.mu.Lock()
	defer r.mu.Unlock()

	var due []*flight[K, V]
	for _, old := range stale {
		if r.jobs < l.cfg.MaxLoads && !r.ids[old.id] {
			r.ids[old.id] = true
			f := l.flights.detached(old.key, old.id)
			f.lookup = lookup[V]{next: acquire, seen: old.lookup.seen, refresh: true}
			due = append(due, f)
		}
	}
	if len(due) == 0 {
		return
	}
	r.jobs++
	l.work.Go(func() {
		l.drive(l.outside(context.WithoutCancel(ctx)), slices.Clone(due))
		r.mu.Lock()
		defer r.mu.Unlock()
		r.jobs--
		for _, f := range due {
			delete(r.ids, f.id)
		}
	})
}
