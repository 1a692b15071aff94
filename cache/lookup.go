package cache

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/command"
	"github.com/shopcache/shopcache/internal/pipeline"
	"github.com/shopcache/shopcache/internal/token"
)

const (
	// pollEvery is the net under wake messages, and finds dead holders.
	pollEvery = 100 * time.Millisecond
	// maxLostLeases is how many leases a flight waits out before it loads without one.
	maxLostLeases = 2
	// maxRereads bounds the entries that a flight finds unusable, one after another.
	maxRereads = 8
)

// step is what a flight does next.
type step uint8

const (
	readOrLease step = iota
	readOnly         // Redis refuses writes
	acquire
	awaitLease // acquire again, after a pause

	loadLeased
	loadLocally  // Redis is of no use: the result is kept in memory only
	loadUnshared // another holds the lease: the result is kept nowhere

	landed
)

func (s step) asksRedis() bool { return s <= awaitLease }

// lookup is a flight's dealings with Redis.
type lookup[V any] struct {
	next    step
	refresh bool // nobody waits, so it gives way to any other holder
	token   string
	call    pipeline.Call
	asked   proof

	seen       string // the fingerprint of the content last found wanting
	stale      *localCopy[V]
	staleSince int64 // Redis time at which stale stopped being fresh

	holder    string // of the lease being waited for
	heldSince time.Time
	lost      int
	rereads   int
}

// proof is taken just before a step that will show an answer to be current.
type proof struct {
	tick  uint64
	stamp stamp
	at    time.Time
}

func (l *Loader[K, V]) prove(id string) proof {
	return proof{tick: l.flights.tick(), stamp: l.local.stamp(id), at: time.Now()}
}

func (l *Loader[K, V]) copyOf(value V, found bool, p proof, fresh time.Duration) *localCopy[V] {
	expires := p.at.Sub(l.local.started) + l.cfg.localLifetime(fresh)
	return &localCopy[V]{stamp: p.stamp, expires: expires, found: found, value: value}
}

// launch takes new flights off. A Redis hit lands on the caller's goroutine;
// whatever takes longer, or outlasts ctx, goes on without the caller.
func (l *Loader[K, V]) launch(ctx context.Context, led []*flight[K, V]) {
	for _, f := range led {
		l.ask(f)
	}
	var rest, stale []*flight[K, V]
	for _, f := range led {
		if f.lookup.next.asksRedis() && f.lookup.call.Ready(ctx) {
			l.hear(ctx, f, &stale)
		}
		if f.lookup.next != landed {
			rest = append(rest, f)
		}
	}
	l.refresh(ctx, stale)
	if len(rest) == 0 {
		return
	}
	if !l.work.Enter() {
		l.abandon(rest, ErrClosed)
		return
	}
	l.pool.Go(func() {
		defer l.work.Leave()
		l.drive(context.WithoutCancel(ctx), rest)
	})
}

// drive takes flights to their end. What they lease is loaded beside the wait
// for other holders, who may in turn be waiting for those very keys.
func (l *Loader[K, V]) drive(ctx context.Context, asking []*flight[K, V]) {
	var poke <-chan struct{}
	for {
		var loading, stale []*flight[K, V]
		for _, f := range asking {
			if f.lookup.next.asksRedis() && f.lookup.call != (pipeline.Call{}) {
				l.hear(ctx, f, &stale)
			}
		}
		l.refresh(ctx, stale)
		asking = slices.DeleteFunc(asking, func(f *flight[K, V]) bool {
			if next := f.lookup.next; !next.asksRedis() && next != landed {
				loading = append(loading, f)
			}
			return !f.lookup.next.asksRedis()
		})
		if len(asking) == 0 {
			l.load(ctx, loading)
			return
		}
		if len(loading) > 0 {
			l.work.Go(func() { l.load(ctx, loading) })
		}

		if poke == nil {
			poke = l.flights.listen(asking) // before any of them tells a holder that it waits
		}
		if !slices.ContainsFunc(asking, func(f *flight[K, V]) bool { return f.lookup.next != awaitLease }) {
			select {
			case <-poke:
			case <-time.After(pollEvery):
			case <-l.closing.Done():
				l.abandon(asking, ErrClosed)
				return
			}
		}
		for _, f := range asking {
			l.ask(f)
		}
	}
}

// ask sends the flight's next command.
func (l *Loader[K, V]) ask(f *flight[K, V]) {
	k := &f.lookup
	if !k.next.asksRedis() {
		return
	}
	// In this order: an invalidation that fails is marked pending before it
	// moves the stamp, so one of the two stops what Redis still holds.
	k.asked = l.prove(f.id)
	if l.pending.covers(f.id) {
		k.next = loadLocally
		return
	}
	if k.token == "" {
		k.token = token.New()
	}
	switch k.next {
	case readOrLease:
		k.call = l.redis.readOrLease(f.id, k.token)
	case readOnly:
		k.call = l.redis.read(f.id)
	default:
		k.call = l.redis.acquire(f.id, k.token, k.seen, !k.refresh)
	}
}

// hear takes the reply to ask, and lands the flight or picks its next step. A
// flight that lands with a stale value in need of a refresh joins stale.
func (l *Loader[K, V]) hear(ctx context.Context, f *flight[K, V], stale *[]*flight[K, V]) {
	k := &f.lookup
	reply := k.call.Wait(context.Background()) // RedisTimeout bounds it
	k.call = pipeline.Call{}

	err := reply.Error()
	switch {
	case err == nil && k.next >= acquire:
		parts, _ := reply.AsStrSlice()
		switch {
		case len(parts) != 2:
			k.next = loadLocally
		case parts[0] == replyLeased:
			l.hold(f)
		case k.refresh:
			l.land(f, outcome[V]{})
		case parts[0] == replyHeld:
			l.queueBehind(f, parts[1])
		default:
			l.judge(ctx, f, parts[1], stale)
		}
	case err == nil:
		raw, _ := reply.ToString()
		l.judge(ctx, f, raw, stale)
	case k.refresh:
		l.land(f, outcome[V]{})
	case k.next != readOrLease || !command.Replied(err) && !rueidis.IsRedisNil(err):
		k.next = loadLocally
	case rueidis.IsRedisNil(err):
		l.hold(f)
	case command.Replied(err, "WRONGTYPE"):
		k.next = acquire
	default:
		k.next = readOnly
	}
}

func (l *Loader[K, V]) hold(f *flight[K, V]) {
	f.lookup.next = loadLeased
	l.leases.keep(f.id, f.lookup.token, placeWait+l.cfg.LoadTimeout)
}

// queueBehind waits for a holder, unless the flight has waited enough.
func (l *Loader[K, V]) queueBehind(f *flight[K, V], holder string) {
	k := &f.lookup
	if holder != k.holder {
		if k.holder != "" {
			k.lost++
		}
		k.holder, k.heldSince = holder, k.asked.at
	}
	lost := k.lost
	if f.lostBefore.Load() {
		lost++
	}
	k.next = awaitLease
	if lost >= maxLostLeases || k.asked.at.Sub(k.heldSince) > placeWait+l.cfg.LoadTimeout+leaseTTL {
		k.next = loadUnshared
	}
}

// judge lands the flight with the entry if it will do.
func (l *Loader[K, V]) judge(ctx context.Context, f *flight[K, V], raw string, stale *[]*flight[K, V]) {
	k := &f.lookup
	e := parseEntry(raw)
	k.seen, k.stale = e.fingerprint(), nil
	k.next = acquire
	if k.rereads++; k.rereads > maxRereads {
		k.next = loadUnshared
	}
	if e.kind == "" || e.encoding != l.redis.encoding {
		return
	}

	overdue := l.redis.clock(time.Now()) - e.freshUntil
	found := e.kind == kindValue
	if overdue >= 0 && (f.strict || !found || overdue >= max(l.cfg.StaleWhileRevalidate, l.cfg.StaleIfError).Milliseconds()) {
		return
	}
	var value V
	if found {
		var err error
		if value, err = l.decode(e.body); err != nil {
			// The codec's message may quote the value, so only its type is logged.
			if l.counters.undecodable.Add(1) == 1 {
				l.logger.WarnContext(ctx, "an entry cannot be decoded; raise Schema when the value's type changes",
					"key", f.id, "error_type", fmt.Sprintf("%T", err))
			}
			return
		}
	}

	if overdue < 0 {
		fresh := time.Duration(min(-overdue, l.cfg.LocalTTL.Milliseconds()+1)) * time.Millisecond
		l.land(f, outcome[V]{copy: l.copyOf(value, found, k.asked, fresh), origin: fromRedis, asOf: k.asked.tick, keep: true})
		return
	}
	k.stale, k.staleSince = &localCopy[V]{found: true, value: value}, e.freshUntil
	if overdue < l.cfg.StaleWhileRevalidate.Milliseconds() {
		l.land(f, outcome[V]{copy: k.stale, origin: fromStale, asOf: k.asked.tick, exclusive: true})
		*stale = append(*stale, f)
	}
}

func (l *Loader[K, V]) decode(body string) (value V, err error) {
	defer recoverAs(&err, "Codec.Unmarshal")
	return l.cfg.Codec.Unmarshal([]byte(body))
}

func (l *Loader[K, V]) land(f *flight[K, V], o outcome[V]) {
	f.lookup.next = landed
	l.flights.land(f, o, l.local)
}

// abandon fails flights without a word to Redis, where their leases lapse.
func (l *Loader[K, V]) abandon(flights []*flight[K, V], err error) {
	for _, f := range flights {
		l.leases.drop(f.lookup.token)
		l.land(f, outcome[V]{err: err})
	}
}
