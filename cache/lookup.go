package cache

import (
	"context"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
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
	readAnywhere step = iota // on a replica if that may do, or else readOrLease
	readOrLease
	readOnly // Redis refuses writes
	acquire
	awaitLease // acquire again, after a pause

	loadLeased
	loadLocally  // Redis is of no use: the result is kept in memory only
	loadUnshared // another holds the lease: the result is kept nowhere
	loadBeside   // the entry stays, and is the witness of a private row

	landed
)

func (s step) asksRedis() bool { return s <= awaitLease }

// purpose is why a flight was started.
type purpose uint8

const (
	read   purpose = iota // a reader waits for it
	behind                // the entry is stale, or hot and near its end
	warm                  // the entry may be missing, or not fresh for long enough
	forced                // the entry is to be replaced, however fresh
)

// waits reports whether such a flight waits for another holder, or leaves the key to it.
func (p purpose) waits() bool { return p == read || p == forced }

// lookup is a flight's dealings with Redis.
type lookup[V any] struct {
	next    step
	purpose purpose
	lost    uint8         // leases that it has waited out
	rereads uint8         // entries that it has found wanting
	wanted  time.Duration // how long an entry must stay fresh to be left alone
	token   string
	call    pipeline.Call
	asked   proof

	witness    uint64 // for loadBeside
	seen       string // the fingerprint of the content last found wanting
	stale      *localCopy[V]
	staleSince int64 // Redis time at which stale stopped being fresh

	holder    string // of the lease being waited for
	heldSince time.Time
}

// launch takes new flights off. A Redis hit lands on the caller's goroutine;
// whatever takes longer, or outlasts ctx, goes on without the caller.
func (l *Loader[K, V]) launch(ctx context.Context, led []*flight[K, V]) {
	for _, f := range led {
		l.ask(f)
	}
	var rest, due []*flight[K, V]
	for _, f := range led {
		if f.lookup.next.asksRedis() && f.lookup.call.Ready(ctx) {
			l.hear(ctx, f, &due)
		}
		if f.lookup.next != landed {
			rest = append(rest, f)
		}
	}
	l.refresh(ctx, due)
	if len(rest) == 0 {
		return
	}
	if !l.svc.Enter() {
		l.abandon(rest, ErrClosed)
		return
	}
	l.svc.Go(func() {
		defer l.svc.Leave()
		l.drive(context.WithoutCancel(ctx), rest)
	})
}

// drive takes flights to their end. What they lease is loaded beside the wait
// for other holders, who may in turn be waiting for those very keys.
func (l *Loader[K, V]) drive(ctx context.Context, asking []*flight[K, V]) {
	var poke <-chan struct{}
	for {
		var loading, due []*flight[K, V]
		for _, f := range asking {
			if f.lookup.next.asksRedis() && f.lookup.call != (pipeline.Call{}) {
				l.hear(ctx, f, &due)
			}
		}
		l.refresh(ctx, due)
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
			l.svc.Continue(func() { l.load(ctx, loading) })
		}

		if poke == nil {
			poke = l.flights.listen(asking) // before any of them tells a holder that it waits
		}
		if !slices.ContainsFunc(asking, func(f *flight[K, V]) bool { return f.lookup.next != awaitLease }) {
			select {
			case <-poke:
			case <-time.After(pollEvery):
			case <-l.svc.Closing.Done():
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
		l.goAlone(f, loadLocally, ErrPending)
		return
	}
	if k.next == readAnywhere {
		// Unsubscribed, we would not hear that a confirmed entry has been invalidated.
		if f.mode == plain && l.replicas.mayHave(f.id, k.asked.stamp) && l.subscriber.State() == link.Live {
			k.call = l.replicas.Start(readCommand(f.id))
			return
		}
		k.next = readOrLease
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
		k.call = l.redis.acquire(f.id, k.token, k.seen, k.purpose.waits())
	}
}

// hear takes the reply to ask, and lands the flight or picks its next step. A
// flight that lands with an entry in need of a refresh joins due.
func (l *Loader[K, V]) hear(ctx context.Context, f *flight[K, V], due *[]*flight[K, V]) {
	k := &f.lookup
	reply := k.call.Wait(context.Background()) // RedisTimeout bounds it
	k.call = pipeline.Call{}

	err := reply.Error()
	switch {
	case k.next == readAnywhere:
		raw, _ := reply.ToString()
		k.next = readOrLease
		if e := parseEntry(raw); e.kind != "" && l.freshFor(e) > 0 && l.replicas.isConfirmed(f.id, k.asked.stamp, e) {
			l.counters.replicaReads.Add(1)
			l.judge(ctx, f, e, due)
		}
	case err == nil && k.next >= acquire:
		parts, _ := reply.AsStrSlice()
		switch {
		case len(parts) != 2:
			l.goAlone(f, loadLocally, nil)
		case parts[0] == replyLeased:
			l.hold(f)
		case parts[0] == replyHeld:
			l.queueBehind(f, parts[1])
		default:
			l.judge(ctx, f, parseEntry(parts[1]), due)
		}
	case err == nil:
		raw, _ := reply.ToString()
		l.judge(ctx, f, parseEntry(raw), due)
	case k.next != readOrLease || !command.Replied(err) && !rueidis.IsRedisNil(err):
		l.alarms.refused(ctx, f.id, err)
		l.goAlone(f, loadLocally, unavailable(err))
	case rueidis.IsRedisNil(err):
		l.hold(f)
	case command.Replied(err, "WRONGTYPE"):
		k.next = acquire
	default:
		k.next = readOnly
	}
}

// goAlone has a flight that cannot get the lease load without one. With no reader
// waiting that is of no use, and the flight ends with the entry left as it is.
func (l *Loader[K, V]) goAlone(f *flight[K, V], how step, failure error) {
	switch k := &f.lookup; {
	case k.purpose == read:
		k.next = how
	case k.purpose == warm && failure != nil:
		l.land(f, outcome[V]{err: failure})
	default:
		l.land(f, outcome[V]{origin: fromRedis})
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
	if !k.purpose.waits() || lost >= maxLostLeases || k.asked.at.Sub(k.heldSince) > placeWait+l.cfg.LoadTimeout+leaseTTL {
		l.goAlone(f, loadUnshared, nil)
	}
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
