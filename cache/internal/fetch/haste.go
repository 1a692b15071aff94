package fetch

import (
	"context"
	"time"

	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/cache/internal/scope"
)

// haste passes a reader's deadline on to the reads inside the loads that it waits for.
//
// A load is shared and outlives its callers, so its ctx cannot have their deadline. Instead,
// each caller tells the flight when it is due, for as long as it waits. A read inside the load
// takes the earliest of those for its own deadline, and tells its flights in turn. Each level
// keeps a margin, in which it builds its value or turns to its own stale value or Fallback.
type haste struct {
	since     time.Time // when the reader first had to wait
	due       scope.Due // the reader's deadline, less the margin
	inherited scope.Due // that deadline, if it comes from a caller of the reader's load
}

// reckon brings h up to date, and returns a channel that is closed when it no longer is.
func (f *Fetcher) reckon(h *haste, who reader) (moved <-chan struct{}) {
	if h.since.IsZero() {
		h.since = time.Now()
	}
	if who.deadline.IsZero() {
		return nil
	}
	deadline := who.deadline
	h.inherited, moved = who.parent.Due()
	if h.inherited.Before(scope.DueAt(deadline)) {
		deadline = h.inherited.Time()
	} else {
		h.inherited = 0
	}
	h.due = scope.DueAt(deadline.Add(-f.margin(max(deadline.Sub(h.since), 0))))
	return moved
}

// wait is Table.Wait for the first request. Meanwhile the flights of all know when the reader is due.
func (f *Fetcher) wait(ctx context.Context, requests []Request, who reader, h *haste) *flight.Outcome {
	ticket := &requests[0].ticket
	if o := ticket.Flight.Outcome(); o != nil && o.HurriedFor == 0 {
		return o
	}
	for {
		moved := f.reckon(h, who)
		f.expect(requests, h.due)
		var alarm <-chan time.Time
		if h.inherited != 0 && who.stopWaiting != nil && ticket.Flight.Outcome() == nil {
			left := time.Until(h.due.Time())
			if left <= 0 {
				who.parent.Hurry(h.inherited)
				who.stopWaiting()
				return nil
			}
			alarm = time.After(left)
		}
		if o, woken := f.flights.WaitOr(ctx, *ticket, moved, alarm); !woken {
			return o
		}
	}
}

// expect tells the requests' flights when their reader is due, or with zero that it has left.
func (f *Fetcher) expect(requests []Request, due scope.Due) {
	for i := range requests {
		f.flights.Expect(&requests[i].ticket, due)
	}
}

// makesDo reports whether a reader takes an outcome that may have been hurried for another caller.
// One with time to spare loads again, and the reads inside rejoin the slow loads, which have gone on.
// It does so for up to LoadTimeout, when a load that nobody hurried would have ended too.
func (f *Fetcher) makesDo(o *flight.Outcome, who reader, h *haste) bool {
	if o.HurriedFor == 0 {
		return true
	}
	soon := max(o.HurriedFor, scope.DueAt(time.Now())) + scope.Due(maxMargin)
	if !h.due.Before(soon) {
		return time.Since(h.since) > f.source.Timeout
	}
	if h.inherited != 0 {
		who.parent.Hurry(h.inherited)
	}
	return true
}
