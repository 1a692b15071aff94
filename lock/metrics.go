package lock

import (
	"errors"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/metrics"
)

// withMetrics registers the metrics, and closes the Locker if that fails.
func (l *Locker) withMetrics() (*Locker, error) {
	histograms := []metrics.Histogram{l.counters.acquisitions.As("acquire_duration", "Acquisitions that succeeded, with their wait.")}
	for _, s := range l.servers {
		histograms = append(histograms, s.Histograms()...)
	}
	err := metrics.Register(l.svc, l.cfg.MeterProvider, metrics.Source[Stats]{
		Package: "lock", Name: l.cfg.Name, Stats: l.Stats, Describe: Stats.describe, Histograms: histograms,
	})
	if err != nil {
		return nil, errors.Join(errs.Wrap(ErrInvalid, err), l.Close())
	}
	return l, nil
}

func (s Stats) describe(r *metrics.Report) {
	r.Counter("acquired", "", "Locks acquired.").Is(s.Acquired)
	r.Counter("contended", "", "Acquisitions that had to wait.").Is(s.Contended)
	r.Counter("wait_time", "s", "Time that acquisitions waited.").IsFloat(s.WaitTime.Seconds())
	r.Counter("refused", "", "Calls of TryAcquire that found the lock held.").Is(s.Refused)
	r.Counter("lost", "", "Locks that ended before their Release.").Is(s.Lost)
	r.Counter("redis_errors", "", "Commands that failed or timed out.").Is(s.RedisErrors)
	r.Safety(s.LostWrites, s.RollCalls, s.ReplicaTimeouts)
	r.Gauge("held", "", "Locks held.").Is(s.Held)
	r.Gauge("waiting", "", "Calls that are acquiring a lock.").Is(s.Waiting)
}
