package cache

import (
	"cmp"
	"context"
	"errors"

	"github.com/shopcache/shopcache/cache/internal/fetch"
	"github.com/shopcache/shopcache/cache/internal/scope"
	"github.com/shopcache/shopcache/cache/internal/spans"
)

// GetMany returns the values for up to 100,000 keys, leaving absent ones out.
// Misses go to LoadMany in chunks, or else to up to 64 calls of Load at a time.
//
// If some keys fail, it returns the others and the first error. Once the source
// is overloaded, or has timed out twice with no row in between,
// the rest of the batch fails untried.
func (l *Loader[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	return l.getMany(ctx, keys, false)
}

func (l *Loader[K, V]) getMany(ctx context.Context, keys []K, strict bool) (_ map[K]V, err error) {
	var span *spans.Read
	if l.tracer != nil {
		ctx, span = l.tracer.GetMany(ctx, strict)
		defer span.End(&err)
	}
	if l.instance.svc.Closing.Err() != nil {
		return nil, ErrClosed
	}
	if err := checkBatch(len(keys)); err != nil {
		return nil, err
	}
	values, missed := make(map[K]V, len(keys)), keys
	if !strict && scope.Of(ctx) == nil {
		missed = l.takeLocal(ctx, keys, values)
		span.LocalHits(len(keys) - len(missed))
	}
	requests, err := l.requests(missed)
	if err != nil {
		_, err = l.ids(keys) // with the index that the caller knows
		return nil, err
	}

	l.fetcher.ReadMany(ctx, requests, strict)
	l.auditRedisHits(ctx, requests)

	for _, r := range requests {
		if r.Outcome.Err == nil && !r.Outcome.Row.Found {
			span.Answered(r.Outcome, r.Flight(), true)
			continue
		}
		value, failure := l.answer(ctx, &r, strict)
		span.Answered(r.Outcome, r.Flight(), failure == nil)
		// ErrNotFound from Fallback is an answer. From LoadMany it is a failure like any other.
		if failure == nil {
			values[unbox[K](r.Typed)] = value
		} else if !errors.Is(failure, ErrNotFound) || errors.Is(r.Outcome.Err, ErrNotFound) {
			err = cmp.Or(err, failure)
		}
	}
	return values, err
}

// takeLocal puts local hits into values, and returns the other keys.
func (l *Loader[K, V]) takeLocal(ctx context.Context, keys []K, values map[K]V) (missed []K) {
	for _, key := range keys {
		c, now := l.memory.Get(key)
		if c == nil || l.respelled(key, c.Spelled) {
			missed = append(missed, key)
			continue
		}
		if l.plainHits && c.Found && !l.audited.picks(now) {
			l.localHits.Inc()
			values[key] = c.Value
		} else if value, err := l.localHit(ctx, key, c, now); err == nil {
			values[key] = value
		}
	}
	return missed
}

// requests returns one request for each distinct key.
func (l *Loader[K, V]) requests(keys []K) ([]fetch.Request, error) {
	ids, err := l.ids(keys)
	requests := make([]fetch.Request, 0, len(ids))
	requested := make(map[K]bool, len(ids))
	for i, id := range ids {
		if !requested[keys[i]] {
			requested[keys[i]] = true
			requests = append(requests, fetch.Request{Key: l.keep(keys[i], id)})
		}
	}
	return requests, err
}
