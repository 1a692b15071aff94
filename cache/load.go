package cache

import (
	"context"
	"time"

	"github.com/shopcache/shopcache/internal/pipeline"
)

// loaded is the source's answer for one flight, on its way to Redis.
type loaded[V any] struct {
	row     row[V]
	filling filling
	err     error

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
	var rows rows[K, V]
	if err == nil {
		for i, f := range flights {
			results[i].began = l.prove(f.id)
		}
		rows, err = l.readSource(ctx, flights, hasPlace)
	}

	for i, f := range flights {
		r := &results[i]
		if r.err = err; err == nil {
			r.row.value, r.row.found = rows.get(f.key)
			r.filling, r.err = l.encode(ctx, f.key, f.id, &r.row)
		}
		l.store(f, r)
	}
	for i, f := range flights {
		o := l.conclude(f, &results[i])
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
	case r.err == nil && k.next == loadLeased:
		r.call = l.redis.fill(f.id, k.token, r.filling, k.purpose == forced)
	case r.err != nil && (k.next == loadLeased || k.stale != nil):
		r.call = l.redis.release(f.id, k.token, k.seen)
	}
}

// conclude turns a load and Redis's word on it into an outcome. An asOf of 0
// stands for the start of the load.
func (l *Loader[K, V]) conclude(f *flight[K, V], r *loaded[V]) outcome[V] {
	k := &f.lookup
	var (
		confirmed  bool
		unanswered error
	)
	if r.call != (pipeline.Call{}) {
		confirmed, unanswered = r.call.Wait(context.Background()).AsBool()
	}

	if r.err != nil {
		overdue := l.redis.clock(time.Now()) - k.staleSince
		if confirmed && k.stale != nil && overdue < l.cfg.StaleIfError.Milliseconds() {
			return outcome[V]{copy: k.stale, origin: fromStale, asOf: r.sent.tick, exclusive: true}
		}
		return outcome[V]{err: r.err}
	}

	switch {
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
