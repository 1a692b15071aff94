package cache

import (
	"context"
	"time"

	"github.com/shopcache/shopcache/cache/internal/fetch"
	"github.com/shopcache/shopcache/cache/internal/local"
	"github.com/shopcache/shopcache/cache/internal/scope"
	"github.com/shopcache/shopcache/cache/internal/spans"
)

// Get returns the value for a key, or ErrNotFound.
//
// It looks in process memory, then in Redis. On a miss one instance loads the
// row, and the callers on all instances wait for that load. Each leaves when
// its own ctx ends; the load goes on for the others. With Redis down, Get reads
// the source under MaxLoads and keeps the result in memory. A panic in a load
// becomes an error, and a corrupt entry is a miss.
//
// If the load is still running just before ctx's deadline, or after Config.SoftTimeout,
// Get returns a stale value or the Fallback if there is one. The deadline does not reach the
// reads inside that load, since it would then cost more patient callers the right value.
//
// After a failover or a restart of Redis, a read beyond memory waits up to about three
// seconds while the instances hand back the invalidations that Redis has lost.
//
// The value is the caller's own copy, unless Config.SharedValues is set. With the
// ctx of any Loader's load or commit, Get skips process memory, so that nothing
// is built on a copy whose invalidation is still on its way.
//
// A load keeps the values of ctx, and may outlive the call. So ctx must not be an
// object that a web framework reuses for its next request: pass c.Request.Context()
// in Gin and c.UserContext() in Fiber v2, never c or fasthttp's RequestCtx.
func (l *Loader[K, V]) Get(ctx context.Context, key K) (V, error) {
	c, now := l.memory.Get(key)
	if c == nil || scope.Of(ctx) != nil {
		return l.get(ctx, key, false)
	}
	if l.plainHits && c.Found && !l.audited.picks(now) {
		l.localHits.Inc()
		return c.Value, nil
	}
	if l.respelled(key, c.Spelled) {
		return l.get(ctx, key, false)
	}
	if l.tracer != nil {
		return l.tracedLocalHit(ctx, key, c, now)
	}
	return l.localHit(ctx, key, c, now)
}

func (l *Loader[K, V]) tracedLocalHit(ctx context.Context, key K, c *local.Copy[K, V], now time.Duration) (_ V, err error) {
	ctx, span := l.tracer.Get(ctx, false)
	defer span.End(&err)
	span.LocalHits(1)
	return l.localHit(ctx, key, c, now)
}

// localHit answers a read from a copy in process memory, and tells HotKeys, the Logger and the auditor.
func (l *Loader[K, V]) localHit(ctx context.Context, key K, c *local.Copy[K, V], now time.Duration) (V, error) {
	if l.fetcher.LocalHit(ctx, &c.Header, now) {
		l.fetcher.Renew(ctx, l.keep(key, l.instance.keys.ID(c.Spelled)))
	}
	if l.audited.picks(now) && !l.auditor.Busy() {
		l.auditor.Offer(ctx, l.keep(key, l.instance.keys.ID(c.Spelled)))
	}
	if !c.Found {
		return c.Value, ErrNotFound
	}
	return l.custody.give(c.Value), nil
}

// get is a read from beyond process memory.
func (l *Loader[K, V]) get(ctx context.Context, key K, strict bool) (value V, err error) {
	var span *spans.Read
	if l.tracer != nil {
		ctx, span = l.tracer.Get(ctx, strict)
		defer span.End(&err)
	}
	id, err := l.id(key)
	if err != nil {
		return value, err
	}
	one := [1]fetch.Request{{Key: l.keep(key, id)}}
	l.fetcher.Read(ctx, one[:], strict)
	l.auditRedisHits(ctx, one[:])
	value, err = l.answer(ctx, &one[0], strict)
	span.Answered(one[0].Outcome, one[0].Flight(), err == nil)
	return value, err
}

// StrictLoader is a view of a Loader for reads that must not lag, such as the
// price at checkout. Get one from [Loader.Strict].
type StrictLoader[K comparable, V any] struct{ loader *Loader[K, V] }

// Strict returns a view whose reads see every Invalidate, Write and Clear that
// returned nil before they began, on any instance. They cost a Redis call, never
// give a stale value, and go to the source when Redis is down.
func (l *Loader[K, V]) Strict() StrictLoader[K, V] { return StrictLoader[K, V]{l} }

// Get is [Loader.Get] without process memory, the filter, stale values or Fallback.
func (s StrictLoader[K, V]) Get(ctx context.Context, key K) (V, error) {
	return s.loader.get(ctx, key, true)
}

// GetMany is [Loader.GetMany] without process memory, the filter, stale values or Fallback.
func (s StrictLoader[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	return s.loader.getMany(ctx, keys, true)
}
