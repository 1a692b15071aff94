package cache

import (
	"context"
	"slices"
	"time"
)

// Get returns the value for a key, or ErrNotFound.
//
// It looks in process memory, then in Redis. On a miss one instance loads the
// row, and the callers on all instances wait for that load. Each leaves when
// its own ctx ends; the load goes on for the others. With Redis down, Get reads
// the source under MaxLoads and keeps the result in memory.
//
// The value is the caller's own copy, unless Config.SharedValues is set. With the
// ctx of any Loader's load or commit, Get passes process memory by, so that nothing
// is built on a copy whose invalidation is still on its way.
//
// A load keeps the values of ctx, and may outlive the call. So ctx must not be an
// object that a web framework reuses for its next request: pass c.Request.Context()
// in Gin and c.UserContext() in Fiber v2, never c or fasthttp's RequestCtx.
func (l *Loader[K, V]) Get(ctx context.Context, key K) (V, error) {
	c, now := l.local.get(key)
	if c == nil || scopeOf(ctx) != nil {
		return l.get(ctx, key, false)
	}
	if l.plainHits && c.found {
		l.counters.localHits.Inc()
		return c.value, nil
	}
	if l.respelled(key, c.spelled) {
		return l.get(ctx, key, false)
	}
	return l.localHit(ctx, key, c, now)
}

// localHit answers a read from a copy in process memory, and tells HotKeys and the Logger.
func (l *Loader[K, V]) localHit(ctx context.Context, key K, c *localCopy[V], now time.Duration) (V, error) {
	l.counters.localHits.Inc()
	if l.cfg.HotKeys != nil {
		if l.cfg.HotKeys.Record(c.spelled); int64(now) >= c.renewAt.Load() {
			l.renew(ctx, key, c, now)
		}
	}
	if l.tracing(ctx) {
		l.trace(ctx, "read", l.keys.id(c.spelled), "local hit")
	}
	return l.handOut(&c.row)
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

// request is one key that a caller wants from beyond the local level.
type request[K comparable, V any] struct {
	key     K
	id      string
	seat    seat[K, V]
	outcome *outcome[V] // nil until it is answered
}

func (l *Loader[K, V]) get(ctx context.Context, key K, strict bool) (V, error) {
	var none V
	id, err := l.id(key)
	if err != nil {
		return none, err
	}
	one := [1]request[K, V]{{key: l.custody.key(key), id: id}}
	l.fetch(ctx, one[:], strict)
	return l.answer(ctx, &one[0], strict)
}

// reader is a call that has gone beyond the local level.
type reader struct {
	arrived uint64 // a tick
	parent  *scope
	mode    mode
	again   bool // it has been on a flight in vain
	alone   bool // it has waited long for others, who may be waiting for its parent
}

// fetch gives every request an outcome.
func (l *Loader[K, V]) fetch(ctx context.Context, requests []request[K, V], strict bool) {
	who := reader{arrived: l.flights.tick(), parent: scopeOf(ctx)}
	if strict {
		who.mode = strictRead
	} else if who.parent != nil {
		who.mode = nestedRead
	}
	for i := range requests {
		if l.cfg.HotKeys != nil {
			l.cfg.HotKeys.Record(l.keys.spelled(requests[i].id))
		}
		if l.filteredOut(ctx, requests[i].id, who) {
			requests[i].outcome = l.filtered
		}
	}
	if who.parent.mayCross() {
		patient, cancel := context.WithTimeout(ctx, crossingPatience)
		who.alone = l.resolve(patient, requests, who) != nil
		cancel()
	}
	err := l.resolve(ctx, requests, who)
	for i := range requests {
		if requests[i].outcome == nil {
			requests[i].outcome = &outcome[V]{err: err}
		}
		if requests[i].outcome.degraded {
			who.parent.degrade()
		}
		l.counters.answers[requests[i].outcome.origin].Add(1)
		l.trace(ctx, "read", requests[i].id, requests[i].outcome.String())
	}
}

// resolve answers the open requests, or says why it stopped. A caller that
// cannot accept a flight's answer boards again. That next flight starts after
// the caller arrived, so there is never a third.
func (l *Loader[K, V]) resolve(ctx context.Context, requests []request[K, V], who reader) error {
	for slices.ContainsFunc(requests, func(r request[K, V]) bool { return r.outcome == nil }) {
		if err := l.admit(ctx); err != nil {
			return err
		}
		l.board(ctx, requests, who)
		for i := range requests {
			if r := &requests[i]; r.outcome == nil {
				if o := l.flights.wait(ctx, r.seat); o != nil && l.acceptable(o, who) {
					r.outcome = o
				}
			}
		}
		who.again = true
	}
	return nil
}

// board seats the open requests, and launches the flights that they lead.
func (l *Loader[K, V]) board(ctx context.Context, requests []request[K, V], who reader) {
	var room [1]*flight[K, V]
	led := room[:0]
	for i := range requests {
		r := &requests[i]
		if r.outcome != nil {
			continue
		}
		leased, err := who.parent.leases(l.redis.origin, r.id)
		switch {
		case err != nil:
		case leased || who.alone:
			// Waiting for the lease could be waiting for ourselves.
			r.seat = seat[K, V]{flight: l.flights.detached(r.key, r.id, who.mode), leader: true}
			r.seat.flight.lookup.next = loadUnshared
		default:
			r.seat, err = l.flights.join(r.key, r.id, who.mode)
		}
		if err != nil {
			r.outcome = &outcome[V]{err: err}
			continue
		}
		if who.again {
			r.seat.flight.lostBefore.Store(true)
			r.seat.superseded = nil // whatever befalls this load, it began after we arrived
		}
		if who.parent.holdsPlace(l.redis.origin) {
			l.flights.sponsor(r.seat.flight)
		}
		if r.seat.leader {
			led = append(led, r.seat.flight)
		}
	}
	l.launch(ctx, led)
}

// acceptable decides whether a caller may take a flight's answer. Anyone may
// take one that was shown to be current after they arrived. An older one is as
// good as a local copy, and is held to the same checks.
func (l *Loader[K, V]) acceptable(o *outcome[V], who reader) bool {
	switch {
	case o.asOf > who.arrived:
		return true
	case o.exclusive:
		return false
	case o.err != nil:
		return true
	}
	return who.mode == plain && l.local.current(o.copy)
}
