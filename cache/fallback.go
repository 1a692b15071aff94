package cache

import (
	"context"
	"errors"
)

// answer returns what a caller gets for an outcome, which may be Fallback's value.
// A load or commit gets none, since it might go on to cache what it made of it.
func (l *Loader[K, V]) answer(ctx context.Context, key K, o *outcome[V], strict bool) (V, error) {
	if o.err == nil {
		return l.handOut(&o.copy.row)
	}
	if l.cfg.Fallback == nil || strict || ctx.Err() != nil || l.scopeOf(ctx).running() ||
		errors.Is(o.err, ErrNotFound) || errors.Is(o.err, ErrClosed) {
		var none V
		return none, o.err
	}
	l.counters.fallbacks.Add(1)
	return l.cfg.Fallback(ctx, key, o.err)
}
