package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shopcache/shopcache/internal/pipeline"
)

// Invalidate removes up to 100,000 keys from Redis and from every instance's
// memory. Call it after the commit. No load that began earlier can bring the
// old value back, and no later Get on this Loader returns it.
//
// If Redis does not confirm, or ctx ends first, the error is ErrPending and the
// Loader finishes the job by itself.
func (l *Loader[K, V]) Invalidate(ctx context.Context, keys ...K) error {
	if !l.work.Enter() {
		return ErrClosed
	}
	defer l.work.Leave()
	ids, err := l.ids(keys)
	if err != nil {
		return err
	}
	return l.invalidate(ctx, ids)
}

func (l *Loader[K, V]) invalidate(ctx context.Context, ids []string) error {
	l.counters.invalidations.Add(int64(len(ids)))
	failed, err := sendEach(ctx, ids, l.redis.invalidate)
	if err != nil {
		l.pending.add(failed)
		err = fmt.Errorf("%w: %d of %d keys: %w", ErrPending, len(failed), len(ids), err)
	}
	// Last, so that it also stops reads that Redis answered before it heard.
	for _, id := range ids {
		l.forget(id)
	}
	return err
}

// Clear invalidates every key of this cache, and empties every instance's
// memory. It scans each primary, so it is not atomic, and takes time in
// proportion to all the keys in Redis. It fails as Invalidate does.
func (l *Loader[K, V]) Clear(ctx context.Context) error {
	if !l.work.Enter() {
		return ErrClosed
	}
	defer l.work.Leave()
	defer l.forgetAll()
	swept := map[string]bool{}
	if err := l.clear(ctx, swept); err != nil {
		l.pending.addClear(swept)
		return fmt.Errorf("%w: clear: %w", ErrPending, err)
	}
	return nil
}

// clear sweeps the primaries that are not in swept, and adds them. That way a
// retry for one dead primary does not keep emptying the others.
func (l *Loader[K, V]) clear(ctx context.Context, swept map[string]bool) error {
	layout, err := l.redis.Refresh(ctx)
	if err != nil {
		return err
	}
	var failure error
	for _, primary := range layout {
		name := fmt.Sprint(primary) // with its slots: one that gained some is swept again
		if swept[name] {
			continue
		}
		err := l.redis.Scan(ctx, primary, l.keys.pattern(), func(ids []string) error {
			_, err := sendEach(ctx, ids, l.redis.unlink)
			return err
		})
		swept[name], failure = err == nil, cmp.Or(failure, err)
	}
	if failure != nil {
		return failure
	}
	after, err := l.redis.Refresh(ctx)
	if err != nil {
		return err
	}
	if !after.Equal(layout) {
		return errors.New("the cluster changed during the scan")
	}
	return l.redis.announceClear(l.redis.KeyOn(layout[0])).Wait(ctx).Error()
}

// sendEach starts a command for each id, a chunk at a time. It returns the ids
// whose command is not known to have worked, and the first error.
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
