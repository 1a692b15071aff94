package cache

import (
	"context"
	"sync"
	"time"

	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// leaseTTL is how long a dead holder keeps others waiting.
	leaseTTL   = 1500 * time.Millisecond
	renewEvery = 300 * time.Millisecond
)

// leases keeps this instance's leases alive. Most end before their first
// renewal, so they share one timer.
type leases struct {
	mu   sync.Mutex
	held map[string]heldLease // by token
}

type heldLease struct {
	id           string
	since, until time.Time
}

// keep renews a lease until drop is called, or for at most limit.
func (s *leases) keep(id, token string, limit time.Duration) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held[token] = heldLease{id: id, since: now, until: now.Add(limit)}
}

func (s *leases) drop(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.held, token)
}

func (s *leases) run(ctx context.Context, redis remote) {
	for service.Sleep(ctx, renewEvery) {
		// A silent primary must not hold up the next round for the others.
		round, cancel := context.WithTimeout(ctx, renewEvery)
		for token, call := range s.renewDue(redis) {
			if held, err := call.Wait(round).AsBool(); err == nil && !held {
				s.drop(token)
			}
		}
		cancel()
	}
}

func (s *leases) renewDue(redis remote) map[string]pipeline.Call {
	now := time.Now()
	calls := map[string]pipeline.Call{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for token, lease := range s.held {
		if now.Sub(lease.since) > renewEvery/2 && now.Before(lease.until) {
			calls[token] = redis.renew(lease.id, token)
		}
	}
	return calls
}
