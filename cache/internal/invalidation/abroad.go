package invalidation

import (
	"context"
	"sync"

	"github.com/shopcache/shopcache/internal/service"
)

// Abroad takes this instance's invalidations to other regions. Its methods must not block.
type Abroad interface {
	Keys(ids []string)
	Clear(start string)
	// Owed reports whether something is left to send.
	Owed() bool
}

// arrivals holds the ids that another region has invalidated, and left to us to add to the Filter.
type arrivals struct {
	added service.Signal

	mu      sync.Mutex
	ids     []string
	dropped bool
}

func (a *arrivals) add(id string) {
	defer a.added.Raise()
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.ids) == maxPending {
		a.dropped = true
		return
	}
	a.ids = append(a.ids, id)
}

func (a *arrivals) take() (ids []string, dropped bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	ids, dropped = a.ids, a.dropped
	a.ids, a.dropped = nil, false
	return ids, dropped
}

// filterArrivals runs until ctx ends.
func (b *Bus) filterArrivals(ctx context.Context) {
	for {
		select {
		case <-b.arrivals.added:
		case <-ctx.Done():
			return
		}
		ids, dropped := b.arrivals.take()
		if dropped {
			b.cfg.Report.Logger.Error("the Filter is too slow for the keys from other regions, and needs a Rebuild")
		}
		b.cfg.Report.Panicked(ctx, "the Filter", b.cfg.Keys.Prefix(), b.addGuarded(ctx, ids))
	}
}

func (b *Bus) addGuarded(ctx context.Context, ids []string) (err error) {
	defer service.Recover(&err, "the Filter")
	return b.addToFilter(ctx, ids) // retrying is its job
}
