package cache

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// recentKeys is the size of the table that Check draws from.
	recentKeys = 4096
	// checkChunk is how many entries Check reads and holds at a time.
	checkChunk = 64
	// writerGrace is how long a writer has between its commit and its invalidation.
	writerGrace = 2 * time.Second
)

// CheckReport is the result of [Loader.Check].
type CheckReport[K comparable] struct {
	Checked  int // entries that were compared with the source
	Differed []K // those that were wrong, and have been invalidated
}

// Check compares up to n entries in Redis with the source, and invalidates those
// that differ. It finds writers that forget to invalidate. The sample is drawn
// from up to 4,096 keys that this instance has read lately. Load must give equal
// values for an unchanged row: a field such as the time of the load always differs.
//
// A writer has two seconds plus InvalidateAgain to invalidate after its commit,
// so Check takes that long if it finds anything. On a failure it returns what it
// could check, and the first error.
func (l *Loader[K, V]) Check(ctx context.Context, n int) (CheckReport[K], error) {
	var v CheckReport[K]
	if n < 1 || n > recentKeys {
		return v, invalid("the sample has %d keys; it must have between 1 and %d", n, recentKeys)
	}
	if err := l.admit(ctx); err != nil {
		return v, err
	}
	sample, err := l.requests(l.flights.sample(n))
	if err != nil {
		return v, err
	}
	var suspects []request[K, V]
	seen := map[string]uint64{}
	// A chunk at a time, since entries can be large and readers queue behind them.
	for chunk := range slices.Chunk(sample, checkChunk) {
		checked, failure := l.compare(ctx, chunk, func(r request[K, V], e entry) {
			suspects, seen[r.id] = append(suspects, r), xxhash.Sum64String(e.content)
		})
		if v.Checked, err = v.Checked+checked, cmp.Or(err, failure); isLasting(failure) {
			break
		}
	}
	l.counters.checked.Add(int64(v.Checked))
	if len(suspects) == 0 {
		return v, err
	}

	// An entry that a writer was about to invalidate is gone or replaced by now.
	waiting, cancel := service.Either(ctx, l.svc.Closing)
	defer cancel()
	if !service.Sleep(waiting, writerGrace+l.cfg.InvalidateAgain) {
		return v, l.admit(ctx)
	}
	var wrong []request[K, V]
	for chunk := range slices.Chunk(suspects, checkChunk) {
		unchanged, failure := l.withEntries(ctx, chunk, func(id string, e entry) bool { return xxhash.Sum64String(e.content) == seen[id] })
		wrong, err = append(wrong, unchanged...), cmp.Or(err, failure)
	}
	for _, r := range wrong {
		v.Differed = append(v.Differed, r.key)
	}
	if len(wrong) > 0 {
		l.counters.differed.Add(int64(len(wrong)))
		l.logger.WarnContext(ctx, "entries differ from the source", "count", len(wrong), "key", wrong[0].id)
	}
	return v, cmp.Or(err, l.Invalidate(ctx, v.Differed...))
}

// compare loads the requests that have a fresh entry, and reports each entry that differs.
func (l *Loader[K, V]) compare(ctx context.Context, requests []request[K, V], differs func(request[K, V], entry)) (checked int, err error) {
	entries, rows := map[string]entry{}, map[string]row[V]{}
	requests, err = l.withEntries(ctx, requests, func(id string, e entry) (ok bool) {
		own := l.privateRow(id, &e)
		if l.freshFor(e) <= 0 {
			return false
		}
		entries[id] = e
		rows[id], ok = l.rowOf(ctx, id, e, own)
		return ok
	})
	l.reload(ctx, requests, lookup[V]{next: loadUnshared})
	for _, r := range requests {
		err = cmp.Or(err, r.outcome.err)
		if r.outcome.err != nil || r.outcome.degraded {
			continue
		}
		checked++
		if !l.sameRow(rows[r.id], r.outcome.copy.row) {
			differs(request[K, V]{key: r.key, id: r.id}, entries[r.id])
		}
	}
	return checked, err
}

// withEntries reads the requests' entries, and returns the requests whose entry
// passes. It leaves out those that are waiting to be invalidated.
func (l *Loader[K, V]) withEntries(ctx context.Context, requests []request[K, V], passes func(id string, e entry) bool) (passed []request[K, V], failure error) {
	reads := make([]pipeline.Call, len(requests))
	for i, r := range requests {
		reads[i] = l.redis.read(r.id)
	}
	for i, r := range requests {
		e, err := awaitEntry(ctx, reads[i])
		if failure = cmp.Or(failure, err); err == nil && !l.pending.covers(r.id) && passes(r.id, e) {
			passed = append(passed, r)
		}
	}
	return passed, failure
}

func (l *Loader[K, V]) sameRow(cached, loaded row[V]) bool {
	if !cached.found || !loaded.found {
		return cached.found == loaded.found
	}
	return l.fidelity.same(cached.value, loaded.value)
}

// recent remembers some of the keys that were fetched, since an id cannot be turned back into a K.
type recent[K comparable] struct {
	skip int // the bytes that all ids start with
	keys [recentKeys]K
	used [recentKeys]bool
}

func (r *recent[K]) note(key K, id string) {
	i := xxhash.Sum64String(id[r.skip:]) % recentKeys
	r.keys[i], r.used[i] = key, true
}

func (t *flights[K, V]) sample(n int) (keys []K) {
	order := rand.Perm(recentKeys)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, i := range order {
		if t.recent.used[i] && len(keys) < n {
			keys = append(keys, t.recent.keys[i])
		}
	}
	return keys
}
