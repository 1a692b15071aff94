package cache

import (
	"context"
	"errors"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/fetch"
	"github.com/shopcache/shopcache/cache/internal/scope"
)

// answer returns what a caller gets for an outcome, which may be Fallback's value.
func (l *Loader[K, V]) answer(ctx context.Context, r *fetch.Request, strict bool) (V, error) {
	var none V
	o := r.Outcome
	switch {
	case o.Err == nil && o.Row.Found:
		return l.custody.give(unbox[V](o.Row.Value)), nil
	case o.Err == nil:
		return none, ErrNotFound
	case l.cfg.Fallback == nil || strict || !l.instance.admitsFallback(ctx, o.Err):
		return none, o.Err
	}
	l.instance.noteFallback(ctx, r.ID, o.Err)
	value, err := l.cfg.Fallback(ctx, unbox[K](r.Typed), o.Err)
	if err != nil {
		return value, err
	}
	return l.custody.give(value), nil
}

// earlyFallback returns Fallback for callers whose load is still running, or nil if there is
// none. Its errors count for nothing there, since the load may yet give the row.
func (l *Loader[K, V]) earlyFallback() fetch.Fallback {
	if l.cfg.Fallback == nil {
		return nil
	}
	return func(ctx context.Context, key entry.Key, cause error) (any, bool) {
		if !l.instance.admitsFallback(ctx, cause) {
			return nil, false
		}
		value, err := l.cfg.Fallback(ctx, unbox[K](key.Typed), cause)
		if err != nil {
			return nil, false
		}
		l.instance.noteFallback(ctx, key.ID, cause)
		return value, true
	}
}

// admitsFallback reports whether Fallback may cover a failure. This Loader's own loads and commits get none.
func (in *instance) admitsFallback(ctx context.Context, cause error) bool {
	return ctx.Err() == nil && !scope.Of(ctx).Within(in.redis.Origin()) && !errors.Is(cause, ErrNotFound) && !errors.Is(cause, ErrClosed)
}

// noteFallback counts a failure that Fallback covers. Another Loader's load cannot cache what it makes of it.
func (in *instance) noteFallback(ctx context.Context, id string, cause error) {
	in.report.Counts.Fallbacks.Add(1)
	in.report.HiddenFailure(ctx, id, cause)
	scope.Of(ctx).Degrade()
}
