package cache

import (
	"context"
	"errors"
)

// answer returns what a caller gets for an outcome, which may be Fallback's value.
// This Loader's own loads and commits get none, and another's cannot cache what they make of it.
func (l *Loader[K, V]) answer(ctx context.Context, r *request[K, V], strict bool) (V, error) {
	o := r.outcome
	if o.err == nil {
		return l.handOut(&o.copy.row)
	}
	parent := scopeOf(ctx)
	if l.cfg.Fallback == nil || strict || ctx.Err() != nil || parent.within(l.redis.origin) ||
		errors.Is(o.err, ErrNotFound) || errors.Is(o.err, ErrClosed) {
		var none V
		return none, o.err
	}
	l.counters.fallbacks.Add(1)
	l.alarms.hiddenFailure(ctx, r.id, o.err)
	parent.degrade()
	value, err := l.cfg.Fallback(ctx, r.key, o.err)
	if err != nil {
		return value, err
	}
	return l.custody.give(value), nil
}
