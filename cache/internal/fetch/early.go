package fetch

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/flight"
)

// A caller stops waiting for a load when a fifth of its time is left, or maxMargin if that is less.
const (
	marginShare = 5
	maxMargin   = 100 * time.Millisecond
)

// peekShare is the part of RedisTimeout that a hurried caller gives Redis before it turns to the Fallback: a fifth.
const peekShare = 5

var errSlow = fmt.Errorf("no answer in the caller's time: %w", context.DeadlineExceeded)

// Fallback gives a value in place of a key's row, or declines.
type Fallback func(ctx context.Context, key entry.Key, cause error) (value any, ok bool)

type insistKey struct{}

// insist marks the ctx of a commit, or of a load that fails if it is built on a stale
// value. SoftTimeout does not hurry the reads inside it.
func insist(ctx context.Context) context.Context { return context.WithValue(ctx, insistKey{}, true) }

// insists reports whether the job has no use for a row that was built on a stale value.
func (j *job) insists() bool { return j.purpose != read || j.Mode == flight.Strict }

// hurries reports whether SoftTimeout holds for a caller.
func (f *Fetcher) hurries(who reader) bool {
	return f.cfg.SoftTimeout > 0 && who.mode != flight.Insistent
}

// patience returns how long a caller waits before it takes a stale value or a
// Fallback, or false if it waits to the end.
func (f *Fetcher) patience(ctx context.Context, who reader) (time.Duration, bool) {
	if who.mode == flight.Strict || f.cfg.Fallback == nil && f.cfg.Coder.StaleFor(true) == 0 {
		return 0, false
	}
	soft, hurried := f.cfg.SoftTimeout, f.hurries(who)
	deadline, ok := ctx.Deadline()
	if !ok {
		return soft, hurried
	}
	// The margin has to hold a round trip to Redis, and as much again for the Fallback.
	left := time.Until(deadline)
	margin := max(min(left/marginShare, maxMargin), min(3*time.Duration(f.staleTrip.Load()), left/2))
	if hurried {
		return min(soft, left-margin), true
	}
	return left - margin, true
}

// answerEarly gives the open requests what there is without a load: whatever Redis
// holds, or else the Fallback. Their flights go on. Those that get neither stay open.
func (f *Fetcher) answerEarly(ctx context.Context, requests []Request, who reader) {
	var open []int
	for i := range requests {
		if requests[i].Outcome == nil {
			open = append(open, i)
		}
	}
	if len(open) == 0 || f.Admit(ctx) != nil {
		return
	}

	mayBeStale := f.cfg.Coder.StaleFor(true) > 0
	peeking, cancel := f.peekTime(ctx, who)
	defer cancel()
	f.peek(peeking, requests, open, mayBeStale)
	cutShort := peeking.Err() != nil

	var declined []int
	for _, i := range open {
		r := &requests[i]
		if r.Outcome == nil {
			r.Outcome = f.fallBack(ctx, r.Key)
		}
		if r.Outcome == nil {
			declined = append(declined, i)
		}
	}
	if cutShort && mayBeStale {
		f.peek(ctx, requests, declined, true)
	}

	var unasked []dueKey
	for _, i := range open {
		r := &requests[i]
		if r.Outcome == nil || !r.Outcome.Degraded {
			continue
		}
		f.cfg.Report.Counts.EarlyAnswers.Add(1)
		if r.ticket.Flight == nil {
			unasked = append(unasked, dueKey{Key: r.Key})
		}
	}
	f.warmInBackground(ctx, unasked)
}

// peekTime keeps a Redis that is slow too, or in a roll call, from holding up the Fallback.
// That gets at least half of the caller's time.
func (f *Fetcher) peekTime(ctx context.Context, who reader) (context.Context, context.CancelFunc) {
	deadline, bounded := ctx.Deadline()
	hurried := f.hurries(who)
	if f.cfg.Fallback == nil || !bounded && !hurried {
		return ctx, func() {}
	}
	limit := time.Until(deadline) / 2
	if brief := f.cfg.RedisTimeout / peekShare; !bounded || hurried && brief < limit {
		limit = brief
	}
	return context.WithTimeout(ctx, limit)
}

// peek answers the requests at those indexes with their entries, fresh or stale.
//
// A flight may have seen a stale entry when it began, but that may have been invalidated
// since, and the message may still be on its way. So the primary is asked again.
func (f *Fetcher) peek(ctx context.Context, requests []Request, indexes []int, patient bool) {
	for chunk := range slices.Chunk(indexes, ChunkKeys) {
		if ctx.Err() == nil {
			f.peekChunk(ctx, requests, chunk, patient)
		}
	}
}

func (f *Fetcher) peekChunk(ctx context.Context, requests []Request, indexes []int, patient bool) {
	tickets := make([]flight.Ticket, len(indexes))
	jobs := make([]*job, len(indexes))
	for n, i := range indexes {
		tickets[n] = f.flights.Solo(requests[i].Key, flight.Nested)
		jobs[n] = &job{Flight: tickets[n].Flight, next: readOnly, purpose: peek, patient: patient}
	}
	f.start(ctx, jobs)
	for n, i := range indexes {
		o := f.flights.Wait(ctx, tickets[n])
		if o != nil && o.Err == nil {
			requests[i].Outcome = o
		}
	}
}

// continuePeek follows an entry that was not fresh. A peek takes no lease: it reads
// again if it could not judge the entry, as just after a roll call, and otherwise ends.
func (f *Fetcher) continuePeek(j *job) {
	if j.seen == "" {
		j.next = readOnly
		return
	}
	f.endPeek(j)
}

// endPeek finishes a peek that has found no fresh entry.
func (f *Fetcher) endPeek(j *job) {
	if j.stale == nil {
		f.finish(j, flight.Outcome{Err: errSlow})
		return
	}
	f.finish(j, j.stale.outcome(j.asked))
}

func (f *Fetcher) fallBack(ctx context.Context, key entry.Key) *flight.Outcome {
	if f.cfg.Fallback == nil {
		return nil
	}
	value, ok := f.cfg.Fallback(ctx, key, f.source.failure(errSlow))
	if !ok {
		return nil
	}
	return &flight.Outcome{Row: entry.Row{Found: true, Value: value}, From: flight.FromFallback, Exclusive: true, Degraded: true}
}
