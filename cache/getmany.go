package cache

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// chunkKeys is how many keys of a batch are in Redis or in one LoadMany at a time.
	chunkKeys = 250
	// maxBatchLoads is how many keys of a batch are fetched at a time without LoadMany.
	maxBatchLoads = 64
)

// GetMany returns the values for up to 100,000 keys, leaving absent ones out.
// Misses go to LoadMany in chunks, or else to concurrent calls of Load.
//
// If some keys fail, it returns the others and the first error. Once the source
// is overloaded or has timed out, the rest of the batch fails untried.
func (l *Loader[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	return l.getMany(ctx, keys, false)
}

func (l *Loader[K, V]) getMany(ctx context.Context, keys []K, strict bool) (map[K]V, error) {
	if l.svc.Closing.Err() != nil {
		return nil, ErrClosed
	}
	if err := checkBatch(len(keys)); err != nil {
		return nil, err
	}
	values, missed := make(map[K]V, len(keys)), keys
	parent := scopeOf(ctx)
	if !strict && parent == nil {
		missed = l.takeLocal(ctx, keys, values)
	}
	requests, err := l.requests(missed)
	if err != nil {
		_, err = l.ids(keys) // with the index that the caller knows
		return nil, err
	}

	workers := l.cfg.MaxLoads
	if parent.holdsPlace(l.redis.origin) {
		workers = 1 // the parent's one place
	}
	l.inChunks(requests, workers, func(chunk []request[K, V]) { l.fetch(ctx, chunk, strict) })

	for _, r := range requests {
		if r.outcome.err == nil && !r.outcome.copy.found {
			continue
		}
		value, failure := l.answer(ctx, &r, strict)
		// ErrNotFound from Fallback is an answer. From LoadMany it is a failure like any other.
		if failure == nil {
			values[r.key] = value
		} else if !errors.Is(failure, ErrNotFound) || errors.Is(r.outcome.err, ErrNotFound) {
			err = cmp.Or(err, failure)
		}
	}
	return values, err
}

// takeLocal puts local hits into values, and returns the other keys.
func (l *Loader[K, V]) takeLocal(ctx context.Context, keys []K, values map[K]V) (missed []K) {
	for _, key := range keys {
		c, now := l.local.get(key)
		if c == nil || l.respelled(key, c.spelled) {
			missed = append(missed, key)
			continue
		}
		if l.plainHits && c.found {
			l.counters.localHits.Inc()
			values[key] = c.value
		} else if value, err := l.localHit(ctx, key, c, now); err == nil {
			values[key] = value
		}
	}
	return missed
}

// requests returns one request for each distinct key.
func (l *Loader[K, V]) requests(keys []K) ([]request[K, V], error) {
	ids, err := l.ids(keys)
	requests := make([]request[K, V], 0, len(ids))
	requested := make(map[K]bool, len(ids))
	for i, id := range ids {
		if !requested[keys[i]] {
			requested[keys[i]] = true
			requests = append(requests, request[K, V]{key: l.custody.key(keys[i]), id: id})
		}
	}
	return requests, err
}

// inChunks has fetch give the requests their outcomes, a source call's worth at
// a time. After a hopeless failure the rest get that.
//
// Without LoadMany a key is leased only when a load can start for it. Leasing
// ahead would block others, and a Load that needs a later key, behind this batch.
func (l *Loader[K, V]) inChunks(requests []request[K, V], workers int, fetch func([]request[K, V])) {
	size := 1
	if l.cfg.LoadMany != nil {
		size, workers = chunkKeys, 1
	}
	var (
		taken   atomic.Int64
		stop    atomic.Pointer[outcome[V]]
		running sync.WaitGroup
	)
	work := func() {
		for {
			end := int(taken.Add(int64(size)))
			if end-size >= len(requests) {
				return
			}
			chunk := requests[end-size : min(end, len(requests))]
			if failed := stop.Load(); failed != nil {
				for i := range chunk {
					chunk[i].outcome = failed
				}
				continue
			}
			fetch(chunk)
			if err := hopeless(chunk); err != nil {
				stop.Store(&outcome[V]{err: err})
			}
		}
	}
	for range min(len(requests), workers, maxBatchLoads) - 1 {
		running.Go(work)
	}
	work()
	running.Wait()
}

// hopeless returns an error with which further keys would fail too, each after a wait.
func hopeless[K comparable, V any](answered []request[K, V]) error {
	for _, r := range answered {
		if isLasting(r.outcome.err) {
			return r.outcome.err
		}
	}
	return nil
}

func isLasting(err error) bool {
	lasting := []error{ErrOverloaded, ErrUnavailable, ErrClosed, context.DeadlineExceeded, context.Canceled}
	return err != nil && slices.ContainsFunc(lasting, func(kind error) bool { return errors.Is(err, kind) })
}
