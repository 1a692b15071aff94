package cache

import (
	"context"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/shopcache/shopcache/internal/redis/pipeline"
)

// loaded is the source's answer for one flight, on its way to Redis.
type loaded[V any] struct {
	row     row[V]
	filling filling
	err     error
	// degraded says that the row was built on a stale value or a Fallback.
	degraded bool

	began, sent proof // before the load, and before call
	call        pipeline.Call
}

// load reads the flights' keys from the source in one call, stores what it may,
// and lands them.
func (l *Loader[K, V]) load(ctx context.Context, flights []*flight[K, V]) {
	if len(flights) == 0 {
		return
	}
	results := make([]loaded[V], len(flights))
	hasPlace, err := l.takePlace(flights)
	began := l.flights.beginLoad(flights)
	var got answer[V]
	if err == nil {
		for i, f := range flights {
			results[i].began = l.prove(f.id)
		}
		got, err = l.readSource(ctx, flights, hasPlace)
	}

	for i, f := range flights {
		r := &results[i]
		switch {
		case err != nil:
			r.err = err
		case !got.degraded:
			r.row = got.rows[i]
			r.filling, r.err = l.encode(ctx, f.key, f.id, &r.row)
		case f.lookup.purpose == read && f.mode != strictRead:
			r.row, r.degraded = got.rows[i], true
		default:
			r.err = l.loadError(errDegraded)
		}
		l.store(f, r)
	}
	for i, f := range flights {
		o := l.conclude(ctx, f, &results[i])
		if o.asOf == 0 {
			o.asOf = began
		}
		if f.lookup.purpose != read {
			l.counters.refreshes.Add(1)
		}
		l.trace(ctx, "load", f.id, o.String())
		l.leases.drop(f.lookup.token)
		l.land(f, o)
	}
}

// store starts the fill, or after a failure the release, where one is called for.
func (l *Loader[K, V]) store(f *flight[K, V], r *loaded[V]) {
	k := &f.lookup
	r.sent = l.prove(f.id)
	switch {
	case l.pending.covers(f.id):
		// The lease, if any, has survived an invalidation that Redis did not get.
	case r.err != nil || r.degraded:
		if k.next == loadLeased || k.stale != nil {
			r.call = l.redis.release(f.id, k.token, k.seen)
		}
	case k.next == loadBeside:
		l.keepPrivate(f.id, r, k.witness)
	case k.next == loadLeased:
		// Before the fill, which wakes other flights. If it is refused, nobody ever sees this witness.
		if r.filling.compression == inMemory {
			l.keepPrivate(f.id, r, xxhash.Sum64(r.filling.body))
		}
		r.call = l.redis.fill(f.id, k.token, r.filling, k.purpose == forced)
	}
}

func (l *Loader[K, V]) keepPrivate(id string, r *loaded[V], witness uint64) {
	if r.filling.kept > 0 {
		l.private.put(id, r.row, witness, l.redis.clock(time.Now().Add(r.filling.fresh)))
	}
}

// conclude turns a load and Redis's word on it into an outcome. An asOf of 0
// stands for the start of the load.
func (l *Loader[K, V]) conclude(ctx context.Context, f *flight[K, V], r *loaded[V]) outcome[V] {
	k := &f.lookup
	var (
		confirmed  bool
		unanswered error
	)
	if r.call != (pipeline.Call{}) {
		confirmed, unanswered = r.call.Wait(context.Background()).AsBool()
		l.alarms.refused(ctx, f.id, unanswered)
	}

	switch {
	case r.err != nil:
		return l.concludeFailure(ctx, f, r, confirmed)
	case r.degraded:
		return outcome[V]{copy: &localCopy[V]{row: r.row}, exclusive: true, degraded: true}
	case k.purpose == forced && confirmed:
		l.forget(f.id)
		return outcome[V]{}
	case k.purpose == forced:
		return outcome[V]{origin: fromRedis, exclusive: true}
	case k.purpose == warm && unanswered != nil:
		return outcome[V]{err: unavailable(unanswered)}
	case confirmed:
		return outcome[V]{copy: l.copyOf(f, r.row, r.sent, r.filling.fresh), asOf: r.sent.tick, keep: l.belongsInMemory(f.id)}
	}
	o := outcome[V]{copy: l.copyOf(f, r.row, r.began, r.filling.fresh)}
	if k.next == loadBeside {
		o.keep = l.belongsInMemory(f.id)
		return o
	}
	if k.next == loadLocally || unanswered != nil {
		o.keep = true
		return o
	}
	if k.next == loadLeased {
		l.counters.refusedFills.Add(1)
	}
	o.exclusive = true
	return o
}

// concludeFailure answers with the stale value if that is allowed, and Redis still holds it.
func (l *Loader[K, V]) concludeFailure(ctx context.Context, f *flight[K, V], r *loaded[V], stillThere bool) outcome[V] {
	k := &f.lookup
	allowed := l.cfg.StaleIfError
	if f.mode == nestedRead {
		allowed = l.cfg.staleFor(true) // a plain read would have had it without waiting
	}
	overdue := l.redis.clock(time.Now()) - k.staleSince
	servesStale := stillThere && k.stale != nil && overdue < allowed.Milliseconds()
	if servesStale || k.purpose == behind {
		l.alarms.hiddenFailure(ctx, f.id, r.err)
	}
	if servesStale {
		return outcome[V]{copy: k.stale, origin: fromStale, asOf: r.sent.tick, exclusive: true, degraded: true}
	}
	return outcome[V]{err: r.err}
}
