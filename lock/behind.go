package lock

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// maxBehind bounds the releases that wait for one server. Past it, leases run out by themselves.
	maxBehind  = 20_000
	retryEvery = 100 * time.Millisecond
)

// behind retries the releases that a server has not confirmed.
type behind struct {
	ttl     time.Duration
	added   service.Signal
	trouble service.Trouble

	mu     sync.Mutex
	claims map[*claim]time.Time // until when it is worth trying
}

func (b *behind) start(l *Locker, s *server) {
	b.ttl, b.added, b.claims = l.cfg.TTL, service.NewSignal(), map[*claim]time.Time{}
	b.trouble = service.Trouble{Logger: s.logger, Begins: "releases fail, so locks stay taken until their TTL", Ends: "releases work again"}
	l.svc.Go(func() {
		for {
			select {
			case <-b.added:
			case <-l.svc.Stopping.Done():
				return
			}
			for {
				b.retry(l.svc.Stopping, s)
				if b.size() == 0 || !service.Sleep(l.svc.Stopping, retryEvery) {
					break
				}
			}
		}
	})
}

// retry sends each waiting release once.
func (b *behind) retry(ctx context.Context, s *server) {
	calls := b.resend(s)
	var failure error
	for c, call := range calls {
		err := call.Wait(ctx).Error()
		if err == nil {
			b.remove(c)
		}
		failure = cmp.Or(failure, err)
	}
	if len(calls) > 0 {
		b.trouble.Note(ctx, failure)
	}
}

func (b *behind) add(c *claim) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.claims) < maxBehind {
		b.claims[c] = time.Now().Add(b.ttl)
		b.added.Raise()
	}
}

// addAll is for the locks held at Close, which are in memory already, and so ignores maxBehind.
func (b *behind) addAll(claims []*claim) {
	b.mu.Lock()
	defer b.mu.Unlock()
	until := time.Now().Add(b.ttl)
	for _, c := range claims {
		b.claims[c] = until
	}
	b.added.Raise()
}

func (b *behind) remove(c *claim) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.claims, c)
}

func (b *behind) size() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.claims)
}

// resend starts each release, and forgets those whose lease is over by now.
func (b *behind) resend(s *server) map[*claim]pipeline.Call {
	skipping := s.plain.OpenBreakers() > 0
	b.mu.Lock()
	defer b.mu.Unlock()
	calls, now := map[*claim]pipeline.Call{}, time.Now()
	for c, until := range b.claims {
		if now.After(until) {
			delete(b.claims, c)
		} else if !skipping {
			calls[c] = s.startRelease(c)
		}
	}
	return calls
}
