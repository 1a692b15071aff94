package cache

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/shopcache/shopcache/internal/redis/pipeline"
)

// Invalidate removes up to 100,000 keys from Redis and from every instance's
// memory, and adds them to the Filter. Call it after the commit. No load that began
// earlier can bring the old value back, and no later Get on this Loader returns it.
//
// If Redis does not confirm, or ctx ends first, the error is ErrPending and the
// Loader finishes the job by itself.
func (l *Loader[K, V]) Invalidate(ctx context.Context, keys ...K) error {
	if !l.svc.Enter() {
		return ErrClosed
	}
	defer l.svc.Leave()
	ids, err := l.ids(keys)
	if err != nil {
		return err
	}
	return l.changed(ctx, ids, false)
}

// changed does all that follows a commit. Entries that were filled anew need no invalidation.
func (l *Loader[K, V]) changed(ctx context.Context, ids []string, filled bool) (err error) {
	l.counters.invalidations.Add(int64(len(ids)))
	if filled {
		for _, id := range ids {
			l.forget(id)
			l.trace(ctx, "write", id, "stored")
		}
	} else {
		err = l.invalidate(ctx, ids)
	}
	// After a fill too: an eviction or a refresh could bring the old row back from a lagging source.
	l.repeats.add(repeat{ids: ids})
	return cmp.Or(err, l.addToFilter(ctx, ids))
}

func (l *Loader[K, V]) invalidate(ctx context.Context, ids []string) error {
	failed, err := sendEach(ctx, ids, l.redis.invalidate)
	if err != nil {
		l.pending.add(failed)
		err = fmt.Errorf("%w: %d of %d keys: %w", ErrPending, len(failed), len(ids), err)
	}
	// Last, so that it also stops reads that Redis answered before it heard.
	for _, id := range ids {
		l.forget(id)
		result := "done"
		if len(failed) > 0 && failed[0] == id {
			failed, result = failed[1:], "pending"
		}
		l.trace(ctx, "invalidate", id, result)
	}
	return err
}

// sendEach starts a command for each id, a chunk at a time. It returns, in their
// order, the ids whose command is not known to have worked, and the first error.
func sendEach(ctx context.Context, ids []string, start func(id string) pipeline.Call) (failed []string, err error) {
	calls := make([]pipeline.Call, min(len(ids), chunkKeys))
	for chunk := range slices.Chunk(ids, chunkKeys) {
		if ctx.Err() != nil {
			failed, err = append(failed, chunk...), cmp.Or(err, ctx.Err())
			continue
		}
		for i, id := range chunk {
			calls[i] = start(id)
		}
		for i, id := range chunk {
			if callErr := calls[i].Wait(ctx).Error(); callErr != nil {
				failed, err = append(failed, id), cmp.Or(err, callErr)
			}
		}
	}
	return failed, err
}
