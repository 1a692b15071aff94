package fetch

import (
	"context"
	"time"

	"github.com/shopcache/shopcache/cache/internal/coding"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/cache/internal/peers"
)

// maxRereads bounds the entries that a job finds unusable, one after another.
const maxRereads = 8

// judge finishes the job with the entry if it will do, and otherwise has it ask for the lease.
func (f *Fetcher) judge(ctx context.Context, j *job, e entry.Entry, due *[]dueKey) {
	j.seen = e.Fingerprint()
	j.stale, j.before = nil, nil
	j.next = acquire
	if f.mustLookAgain(j, e) {
		j.seen = "" // so that Redis sends the entry once more
	} else if e = j.view.Sift(e); j.purpose != forced && e.Kind != "" {
		f.useEntry(ctx, j, f.cfg.Coder.Open(j.ID, e), due)
	}
	j.rereads++
	if j.purpose == peek && j.next != finished {
		f.continuePeek(j)
	}
	if j.rereads > maxRereads && j.next.asksRedis() {
		f.withoutLease(j, loadUnshared, nil)
	}
}

func (f *Fetcher) useEntry(ctx context.Context, j *job, e coding.Stored, due *[]dueKey) {
	if f.cfg.Coder.MaxTTL > 0 {
		j.before = new(e)
	}
	left := f.cfg.Redis.FreshFor(e.Entry)
	fresh := left > j.wanted
	mayServeStale := (!j.insists() || j.purpose == peek) && -left < f.cfg.Coder.StaleFor(e.Kind == entry.KindValue)
	if !fresh && !mayServeStale {
		return
	}
	var (
		row entry.Row
		ok  bool
	)
	builtOn := e.BuiltOn()
	verdict := f.check(ctx, j, builtOn, j.asked, j.Mode != flight.Plain)
	switch {
	case verdict.Cause == peers.None:
		row, ok = f.cfg.Coder.Decode(ctx, j.ID, e)
		row.Basis = builtOn
	case ctx.Err() != nil:
		j.seen = "" // its caller has left, and the job looks again without it
		return
	default:
		j.before = nil
	}
	switch {
	case ok && fresh:
		f.useFresh(j, e.Entry, row, verdict, left, due)
	case ok:
		j.stale = &staleRow{Row: row, since: e.FreshUntil, mark: j.view.Mark()}
		f.staleTrip.Store(int64(f.cfg.Memory.Now() - j.asked.at))
		if j.Mode == flight.Plain && -left < f.cfg.Coder.StaleWhileRevalidate {
			f.finish(j, j.stale.outcome(j.asked))
			*due = append(*due, dueKey{Key: j.Key, seen: j.seen})
		}
	case fresh && f.cfg.Coder.LeavesAlone(j.ID, e.Entry):
		j.next = loadPrivate
		j.witness = e.Witness()
	}
}

func (f *Fetcher) useFresh(j *job, e entry.Entry, row entry.Row, verdict peers.Verdict, left time.Duration, due *[]dueKey) {
	ending := left <= f.refreshAhead(j.Key, row)
	if ending && j.purpose == background {
		return
	}
	f.cfg.Replicas.Confirm(j.ID, j.asked.stamp.Number(), e)
	terms := f.terms(j.Key, row, j.asked, left)
	o := flight.Outcome{Row: row, Terms: terms, From: flight.FromRedis, AsOf: j.asked.tick, Keep: f.belongsInMemory(j.ID)}
	watch(&o, verdict.Tick, verdict.Heeded)
	f.finish(j, o)
	if ending && j.purpose == read && f.isHot(j.ID) {
		pause := min((terms.Expires-f.cfg.Memory.Now())/4, maxRefreshPause)
		*due = append(*due, dueKey{Key: j.Key, seen: j.seen, pause: pause})
	}
}

// outcome serves a stale row that Redis still held after the checkpoint.
func (s *staleRow) outcome(c checkpoint) flight.Outcome {
	return flight.Outcome{Row: s.Row, From: flight.FromStale, AsOf: c.tick, Exclusive: true, Degraded: true}
}
