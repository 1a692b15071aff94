package lock

import (
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/internal/metrics"
)

// Stats is a snapshot of one Locker. Nested acquisitions do not count.
type Stats struct {
	Acquired  int64
	Contended int64         // those that had to wait
	WaitTime  time.Duration // that they waited in all
	Refused   int64         // calls of TryAcquire that got ErrHeld
	Lost      int64         // locks that ended before their Release

	Held        int64 // locks, now
	Waiting     int64 // calls that are acquiring one, now
	RedisErrors int64 // commands that failed or timed out

	LostWrites      int64 // times that Redis was found to have lost this instance's writes
	RollCalls       int64 // pauses after a failover, a restart or a wipe
	ReplicaTimeouts int64 // batches of writes that did not reach the replicas in time
}

type counters struct {
	acquired, contended, waitTime, refused, lost, waiting atomic.Int64

	acquisitions metrics.Latency
}

// Stats returns the counts since New, and the present state.
func (l *Locker) Stats() Stats {
	c := &l.counters
	stats := Stats{
		Acquired: c.acquired.Load(), Contended: c.contended.Load(), WaitTime: time.Duration(c.waitTime.Load()),
		Refused: c.refused.Load(), Lost: c.lost.Load(), Waiting: c.waiting.Load(),
	}
	for _, s := range l.servers {
		safety := s.Safety()
		stats.RedisErrors += s.Failures()
		stats.LostWrites += safety.Losses
		stats.RollCalls += safety.Calls
		stats.ReplicaTimeouts += safety.Shortfalls
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	stats.Held = int64(len(l.held))
	return stats
}
