package cache

import (
	"context"
	"errors"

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
	case l.cfg.Fallback == nil || strict || !l.instance.admitFallback(ctx, r.ID, o.Err):
		return none, o.Err
	}
	value, err := l.cfg.Fallback(ctx, unbox[K](r.Typed), o.Err)
	if err != nil {
		return value, err
	}
	return l.custody.give(value), nil
}

// admitFallback reports whether Fallback may cover a failure, and if so notes that it does. This
// Loader's own loads and commits get none, and another's cannot cache what they make of it.
func (in *instance) admitFallback(ctx context.Context, id string, cause error) bool {
	parent := scope.Of(ctx)
	if ctx.Err() != nil || parent.Within(in.redis.Origin()) || errors.Is(cause, ErrNotFound) || errors.Is(cause, ErrClosed) {
		return false
	}
	in.report.Counts.Fallbacks.Add(1)
	in.report.HiddenFailure(ctx, id, cause)
	parent.Degrade()
	return true
}
