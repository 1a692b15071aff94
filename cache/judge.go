package cache

import (
	"context"
	"time"
)

// judge lands the flight with the entry if it will do, and otherwise has it ask
// for the lease. A flight whose entry is due for a refresh joins due.
func (l *Loader[K, V]) judge(ctx context.Context, f *flight[K, V], e entry, due *[]*flight[K, V]) {
	k := &f.lookup
	k.seen, k.stale = e.fingerprint(), nil
	k.next = acquire
	if k.purpose != forced && e.kind != "" {
		l.landIfUsable(ctx, f, e, due)
	}
	if k.rereads++; k.rereads > maxRereads && k.next.asksRedis() {
		l.goAlone(f, loadUnshared, nil)
	}
}

func (l *Loader[K, V]) landIfUsable(ctx context.Context, f *flight[K, V], e entry, due *[]*flight[K, V]) {
	k := &f.lookup
	own := l.privateRow(f.id, &e)
	left := l.freshFor(e)
	if left <= k.wanted && (f.mode == strictRead || k.purpose != read || -left >= l.cfg.staleFor(e.kind == kindValue)) {
		return
	}
	r, ok := l.rowOf(ctx, f.id, e, own)
	if !ok {
		if left > k.wanted && l.leavesAlone(f.id, e) {
			k.next, k.witness = loadBeside, e.witness()
		}
		return
	}

	if left <= 0 {
		k.stale, k.staleSince = &localCopy[V]{row: r}, e.freshUntil
		if f.mode == plain && -left < l.cfg.StaleWhileRevalidate {
			l.land(f, outcome[V]{copy: k.stale, origin: fromStale, asOf: k.asked.tick, exclusive: true, degraded: true})
			*due = append(*due, f)
		}
		return
	}

	ending := left <= l.refreshAhead(f.key, &r)
	if ending && k.purpose == behind {
		return
	}
	l.replicas.confirm(f.id, k.asked.stamp, e)
	l.land(f, outcome[V]{copy: l.copyOf(f, r, k.asked, left), origin: fromRedis, asOf: k.asked.tick, keep: l.belongsInMemory(f.id)})
	if ending && k.purpose == read && l.isHot(f.id) {
		*due = append(*due, f)
	}
}

// freshFor returns how long an entry stays fresh, which is negative once it is stale.
func (l *Loader[K, V]) freshFor(e entry) time.Duration {
	const century = 100 * 365 * 24 * 3600 * 1000 // more could overflow a Duration
	return time.Duration(min(e.freshUntil-l.redis.clock(time.Now()), century)) * time.Millisecond
}

func (l *Loader[K, V]) belongsInMemory(id string) bool { return !l.cfg.LocalHotOnly || l.isHot(id) }

// proof is taken just before a step that will show an answer to be current.
type proof struct {
	tick  uint64
	stamp stamp
	at    time.Time
}

func (l *Loader[K, V]) prove(id string) proof {
	return proof{tick: l.flights.tick(), stamp: l.local.stamp(id), at: time.Now()}
}

func (l *Loader[K, V]) copyOf(f *flight[K, V], r row[V], p proof, fresh time.Duration) *localCopy[V] {
	since, stay := p.at.Sub(l.local.started), l.cfg.localLifetime(fresh)
	c := &localCopy[V]{stamp: p.stamp, expires: since + stay, spelled: l.keys.spelled(f.id), row: r}
	if l.cfg.HotKeys != nil {
		// A copy that is due at once waits a little, or every hit would start a refresh.
		renewIn := min(stay-stay/aheadShare, fresh-l.refreshAhead(f.key, &c.row))
		c.renewAt.Store(int64(since + max(renewIn, minRenewPause)))
	}
	return c
}
