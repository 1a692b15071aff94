package remote

import (
	"context"
	"sync"
	"time"

	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// LeaseTTL is how long a dead holder keeps others waiting.
	LeaseTTL   = 1500 * time.Millisecond
	renewEvery = 300 * time.Millisecond
)

// Leases keeps this instance's leases alive. Most end before their first
// renewal, so they share one timer.
type Leases struct {
	redis *Redis

	mu   sync.Mutex
	held map[string]heldLease // by token
}

type heldLease struct {
	id           string
	since, until time.Time
}

// NewLeases renews leases until the owner stops.
func NewLeases(owner *service.Service, redis *Redis) *Leases {
	s := &Leases{redis: redis, held: map[string]heldLease{}}
	owner.Go(func() { s.run(owner.Stopping) })
	return s
}

// Keep renews a lease until Drop is called, or for at most limit.
func (s *Leases) Keep(id, token string, limit time.Duration) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held[token] = heldLease{id: id, since: now, until: now.Add(limit)}
}

// Drop stops renewing a lease. It tells Redis nothing.
func (s *Leases) Drop(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.held, token)
}

func (s *Leases) run(ctx context.Context) {
	for service.Sleep(ctx, renewEvery) {
		// A silent primary must not hold up the next round for the others.
		round, cancel := context.WithTimeout(ctx, renewEvery)
		for token, call := range s.renewDue() {
			held, err := call.Wait(round).AsBool()
			if err == nil && !held {
				s.Drop(token)
			}
		}
		cancel()
	}
}

func (s *Leases) renewDue() map[string]pipeline.Call {
	now := time.Now()
	calls := map[string]pipeline.Call{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for token, lease := range s.held {
		if now.Sub(lease.since) > renewEvery/2 && now.Before(lease.until) {
			calls[token] = s.redis.renew(lease.id, token)
		}
	}
	return calls
}
