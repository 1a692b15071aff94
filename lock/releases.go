package lock

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
)

// maxPendingReleases bounds the releases that wait for one server. Past it, leases run out by themselves.
const maxPendingReleases = 20_000

var errBreakerOpen = errors.New("the server's circuit breaker is open")

// pendingReleases is the releases that one server has not confirmed. Each is retried
// in the background for a TTL, by when its lease has run out anyway.
type pendingReleases struct {
	ttl   time.Duration
	added service.Signal

	mu     sync.Mutex
	claims map[*claim]time.Time // until when it is worth trying
}

func newPendingReleases(ttl time.Duration) *pendingReleases {
	return &pendingReleases{ttl: ttl, added: service.NewSignal(), claims: map[*claim]time.Time{}}
}

// retryReleases sends each pending release once.
func (s *server) retryReleases(ctx context.Context) error {
	if s.OpenBreakers() > 0 {
		return errBreakerOpen
	}
	calls := map[*claim]pipeline.Call{}
	for c := range s.pending.snapshot() {
		calls[c] = s.startRelease(c)
	}
	var failure error
	for c, call := range calls {
		err := call.Wait(ctx).Error()
		if err == nil {
			s.pending.remove(c)
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

func (p *pendingReleases) add(c *claim) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.claims) < maxPendingReleases {
		p.claims[c] = time.Now().Add(p.ttl)
		p.added.Raise()
	}
}

// addAll is for the locks held at Close. They are in memory already, so it ignores the bound.
func (p *pendingReleases) addAll(claims []*claim) {
	p.mu.Lock()
	defer p.mu.Unlock()
	until := time.Now().Add(p.ttl)
	for _, c := range claims {
		p.claims[c] = until
	}
	p.added.Raise()
}

func (p *pendingReleases) remove(c *claim) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.claims, c)
}

func (p *pendingReleases) size() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.claims)
}

func (p *pendingReleases) snapshot() map[*claim]time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.claims)
}

// prune forgets the releases whose lease is over by now, and reports whether any others remain.
func (p *pendingReleases) prune() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(p.claims, func(_ *claim, until time.Time) bool { return now.After(until) })
	return len(p.claims) > 0
}
