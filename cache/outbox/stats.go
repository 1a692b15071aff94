package outbox

import (
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/internal/metrics"
)

// Stats is a snapshot of one Outbox. The first four count keys and tags.
type Stats struct {
	Added     int64 // given to Add, whether or not they were committed
	Delivered int64 // that this Outbox brought to Redis
	TakenOver int64 // those of Delivered that their writer had left
	Repeated  int64 // delivered again for InvalidateAgain

	Failures int64 // attempts that Redis or the database failed; they are made again
	Damaged  int64 // rows that were found unreadable, and replaced by a Clear

	// Lag is how long ago the oldest of the next 250 undelivered rows was added, by any instance.
	// It was read within about a second, unless the database is away.
	Lag time.Duration
}

type counts struct {
	added, delivered, takenOver, repeated, failures, damaged atomic.Int64
	lag                                                      atomic.Int64 // in milliseconds
}

func (c *counts) note(b *batch, p pass) {
	switch refs := int64(b.refs); {
	case b.err != nil:
	case b.repeat:
		c.repeated.Add(refs)
	case p.taken:
		c.takenOver.Add(refs)
		fallthrough
	default:
		c.delivered.Add(refs)
	}
}

// Stats returns the counts since Open, and the present state. It calls neither Redis nor the database.
func (o *Outbox) Stats() Stats {
	c := &o.worker.counts
	return Stats{
		Added: c.added.Load(), Delivered: c.delivered.Load(), TakenOver: c.takenOver.Load(), Repeated: c.repeated.Load(),
		Failures: c.failures.Load(), Damaged: c.damaged.Load(), Lag: time.Duration(c.lag.Load()) * time.Millisecond,
	}
}

func (s Stats) describe(r *metrics.Report) {
	r.Counter("added", "", "Keys and tags that were given to Add.").Is(s.Added)
	r.Counter("delivered", "", "Keys and tags that this instance brought to Redis.").Is(s.Delivered)
	r.Counter("taken_over", "", "Delivered keys and tags that their writer had left.").Is(s.TakenOver)
	r.Counter("repeated", "", "Keys and tags that were delivered again for InvalidateAgain.").Is(s.Repeated)
	r.Counter("failures", "", "Attempts that Redis or the database failed.").Is(s.Failures)
	r.Counter("damaged", "", "Rows that were found unreadable, and replaced by a Clear.").Is(s.Damaged)
	r.Gauge("lag", "s", "How long ago the oldest undelivered row was added, by any instance.").IsFloat(s.Lag.Seconds())
}
