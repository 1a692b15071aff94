package invalidation

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/shopcache/shopcache/cache/internal/generation"
	"github.com/shopcache/shopcache/internal/service"
)

// maxRelays is the number of waiting keys past which all that was built on the cache's keys is ended.
const maxRelays = 10_000

// relays holds the invalidations that instances of the first release have made. Those know
// no log, so the instances that hear them pass them on to what was built on their keys.
type relays struct {
	anyKey string // the id that stands for all
	added  service.Signal

	mu  sync.Mutex
	ids map[string]struct{}
}

func newRelays(start string) *relays {
	return &relays{anyKey: start + generation.AnyKey, added: service.NewSignal(), ids: map[string]struct{}{}}
}

func (r *relays) add(ids ...string) {
	defer r.added.Raise()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		r.ids[id] = struct{}{}
	}
	if len(r.ids) > maxRelays {
		r.ids = map[string]struct{}{r.anyKey: {}}
	}
}

func (r *relays) waiting() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.ids) > 0
}

func (r *relays) take() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer clear(r.ids)
	return slices.Collect(maps.Keys(r.ids))
}

// relay tries once to pass on what is waiting.
func (b *Bus) relay(ctx context.Context) error {
	receipt := b.cfg.Redis.PassOn(ctx, b.relays.take(), false)
	if receipt.Err != nil {
		b.relays.add(receipt.Failed...)
	}
	return receipt.Err
}
