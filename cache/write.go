package cache

import (
	"context"

	"github.com/shopcache/shopcache/cache/internal/entry"
)

// Write changes a row and caches its new value, so that no reader has to load
// it. commit makes the change and returns the row as it now stands. Readers
// that miss meanwhile wait for it, for about LoadTimeout at most, and a Get of this
// key with commit's ctx reads the source.
//
// commit runs exactly once, on the caller's goroutine, with or without Redis.
// If it fails or panics, reads a stale value or a Fallback, or overlaps another change
// to the key, the key is invalidated instead.
// Write returns commit's error, or ErrPending if commit
// succeeded and Redis has not confirmed the change.
func (l *Loader[K, V]) Write(ctx context.Context, key K, commit func(ctx context.Context) (V, error)) error {
	if !l.instance.svc.Enter() {
		return ErrClosed
	}
	defer l.instance.svc.Leave()
	id, err := l.id(key)
	if err != nil {
		return err
	}
	if commit == nil {
		return invalid("the commit function is nil")
	}
	return l.fetcher.Write(ctx, entry.Key{ID: id, Typed: key}, func(ctx context.Context) (any, error) { return commit(ctx) })
}
