package ledger

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/service"
)

const lagEvery = time.Second

// Stats is a snapshot of one Ledger. Its Store has more.
type Stats struct {
	Booked    int64 // events that this Ledger booked
	Repeated  int64 // events that it got again, and did not book twice
	Compacted int64 // old events that it folded into the summaries
	Restores  int64 // times that it rebuilt lost shards

	// These describe the whole store. The first two were read within the last second,
	// unless Redis is away.
	Lag         int64 // events that are not booked yet
	DeadLetters int64 // events that wait for ReplayDeadLetters
	Differences int64 // SKUs that differed in the last scheduled reconciliation
}

type counts struct {
	booked, repeated, compacted, restores, lag, deadLetters, differences atomic.Int64
}

// Stats returns the counts since Open, and the present state. It calls neither Redis nor the database.
func (l *Ledger) Stats() Stats {
	c := &l.counts
	return Stats{
		Booked: c.booked.Load(), Repeated: c.repeated.Load(), Compacted: c.compacted.Load(), Restores: c.restores.Load(),
		Lag: c.lag.Load(), DeadLetters: c.deadLetters.Load(), Differences: c.differences.Load(),
	}
}

func (s Stats) describe(r *metrics.Report) {
	r.Counter("events", "", "Events that this instance got from the journal, by result.").
		By("result", "booked", s.Booked).
		By("result", "repeated", s.Repeated)
	r.Counter("compacted", "", "Old events that this instance folded into the summaries.").Is(s.Compacted)
	r.Counter("restores", "", "Times that this instance rebuilt lost shards.").Is(s.Restores)
	r.Gauge("lag", "", "Events of the whole store that are not booked yet.").Is(s.Lag)
	r.Gauge("dead_letters", "", "Events of the whole store that wait to be replayed.").Is(s.DeadLetters)
	r.Gauge("differences", "", "SKUs that differed in the last scheduled reconciliation.").Is(s.Differences)
}

func (l *Ledger) followLag(ctx context.Context) {
	for service.Sleep(ctx, lagEvery) {
		consumers, _ := l.store.Consumers(ctx) // the relay logs trouble with Redis
		for _, c := range consumers {
			if c.Name == Consumer {
				l.counts.lag.Store(c.Lag)
				l.counts.deadLetters.Store(c.DeadLetters)
			}
		}
	}
}
