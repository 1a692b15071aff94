package cache

import (
	"context"
	"errors"

	"github.com/shopcache/shopcache/internal/token"
)

// Write changes a row and caches its new value, so that no reader has to load
// it. commit makes the change and returns the row as it now stands. Readers
// that miss meanwhile wait for it, and a Get of this key with commit's ctx reads
// the source.
//
// commit runs exactly once, on the caller's goroutine, with or without Redis.
// If it fails or panics, reads a stale value or a Fallback, or overlaps another change
// to the key, the key is invalidated instead.
// Write returns commit's error, or ErrPending if commit
// succeeded and Redis has not confirmed the change.
func (l *Loader[K, V]) Write(ctx context.Context, key K, commit func(ctx context.Context) (V, error)) (err error) {
	if !l.svc.Enter() {
		return ErrClosed
	}
	defer l.svc.Leave()
	id, err := l.id(key)
	if err != nil {
		return err
	}
	if commit == nil {
		return invalid("the commit function is nil")
	}

	lease := token.New()
	leased := ctx.Err() == nil && l.redis.seize(id, lease).Wait(ctx).Error() == nil
	if leased {
		l.leases.keep(id, lease, l.cfg.LoadTimeout)
		defer l.leases.drop(lease)
	}

	// A commit that fails or panics may have changed the row all the same.
	var committed, filled bool
	defer func() {
		if pending := l.changed(ctx, []string{id}, filled); committed {
			err = pending
		}
	}()

	value, degraded, err := l.runCommit(ctx, id, commit)
	if errors.Is(err, ErrPending) {
		return failedCommit{err}
	}
	if err != nil {
		return err
	}
	committed = true
	if degraded {
		return nil
	}
	// Only the encoding is kept, so the value stays the caller's. One that would not
	// survive the codec is loaded by its next reader.
	if f, err := l.encode(ctx, key, id, &row[V]{found: true, value: value}); err == nil && leased && !l.pending.covers(id) {
		filled, _ = l.redis.fill(id, lease, f, true).Wait(ctx).AsBool()
	}
	return nil
}

func (l *Loader[K, V]) runCommit(ctx context.Context, id string, commit func(context.Context) (V, error)) (value V, degraded bool, err error) {
	l.flights.markWriting(id, 1)
	defer l.flights.markWriting(id, -1)
	l.local.outdate(id)
	ctx, scope := enterScope(ctx, l.redis.origin, []string{id}, false)
	defer scope.end()
	value, err = commit(ctx)
	return value, scope.degraded.Load(), err
}
