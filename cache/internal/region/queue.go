package region

import (
	"time"
)

// queue holds ids, or starts of ids, up to a limit. Its region's mutex guards it.
type queue struct {
	limit    int
	items    []string
	overflow bool      // items were dropped, and a Clear must stand in for them
	since    time.Time // of the oldest item; zero if there is none
}

func (q *queue) add(items ...string) {
	if len(items) == 0 {
		return
	}
	if q.since.IsZero() {
		q.since = time.Now()
	}
	if q.overflow || len(q.items)+len(items) > q.limit {
		q.items, q.overflow = nil, true
		return
	}
	q.items = append(q.items, items...)
}

func (q *queue) take() queue {
	taken := *q
	*q = queue{limit: q.limit}
	return taken
}

// earlier returns the earlier of two times, of which a zero one does not count.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
