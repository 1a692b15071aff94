package cache

import (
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
// is overloaded or has timed out, the rest of the batch is not tried.
func (l *Loader[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	return l.getMany(ctx, keys, false)
}

func (l *Loader[K, V]) getMany(ctx context.Context, keys []K, strict bool) (map[K]V, error) {
	if l.closing.Err() != nil {
		return nil, ErrClosed
	}
	if err := checkBatch(len(keys)); err != nil {
		return nil, err
	}
	values := make(map[K]V, len(keys))
	requests, err := l.takeLocal(keys, values, strict)
	if err != nil {
		return nil, err
	}

	if l.cfg.LoadMany == nil {
		l.fetchSingly(ctx, requests, strict)
	} else {
		for chunk := range slices.Chunk(requests, chunkKeys) {
			if l.fetch(ctx, chunk, strict); hopeless(chunk) {
				break
			}
		}
	}

	for _, r := range requests {
		switch {
		case r.outcome == nil:
		case r.outcome.err == nil && r.outcome.copy.found:
			values[r.key] = r.outcome.copy.value
		case err == nil:
			err = r.outcome.err
		}
	}
	return values, err
}

// takeLocal puts local hits into values, and returns one request for each other key.
func (l *Loader[K, V]) takeLocal(keys []K, values map[K]V, strict bool) ([]request[K, V], error) {
	var requests []request[K, V]
	requested := map[K]bool{}
	for i, key := range keys {
		var c *localCopy[V]
		if !strict {
			c = l.local.get(key)
		}
		switch {
		case c != nil:
			l.counters.localHits.Inc()
			if c.found {
				values[key] = c.value
			}
		case !requested[key]:
			id, err := l.id(key)
			if err != nil {
				return nil, inBatch(err, i)
			}
			requested[key] = true
			requests = append(requests, request[K, V]{key: key, id: id})
		}
	}
	return requests, nil
}

// fetchSingly leases a key only when a load can start for it. Leasing ahead
// would block others, and a Load that needs a later key, behind this batch.
func (l *Loader[K, V]) fetchSingly(ctx context.Context, requests []request[K, V], strict bool) {
	workers := min(len(requests), l.cfg.MaxLoads, maxBatchLoads)
	if l.scopeOf(ctx).holdsPlace() {
		workers = 1 // the parent's one place
	}
	var (
		next    atomic.Int64
		stop    atomic.Bool
		running sync.WaitGroup
	)
	work := func() {
		for !stop.Load() {
			i := int(next.Add(1))
			if i > len(requests) {
				return
			}
			if l.fetch(ctx, requests[i-1:i], strict); hopeless(requests[i-1 : i]) {
				stop.Store(true)
			}
		}
	}
	for range workers - 1 {
		running.Go(work)
	}
	work()
	running.Wait()
}

// hopeless reports whether further keys would only fail the same way, each after a wait.
func hopeless[K comparable, V any](answered []request[K, V]) bool {
	return slices.ContainsFunc(answered, func(r request[K, V]) bool {
		err := r.outcome.err
		return err != nil && (errors.Is(err, ErrOverloaded) || errors.Is(err, ErrClosed) ||
			errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled))
	})
}
