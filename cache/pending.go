package cache

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/internal/service"
)

const (
	// maxPending is the number of keys past which one Clear stands in for them all.
	maxPending = 100_000
	// maxPendingPrefixes is the same for prefixes.
	maxPendingPrefixes = 64
	retryEvery         = 200 * time.Millisecond
)

// pending holds the invalidations that Redis has not confirmed. Each has a
// number, so that a retry already on its way does not settle a later one.
type pending struct {
	some  atomic.Bool
	added service.Signal
	all   string // the start of every id

	mu     sync.Mutex
	serial uint64
	ids    map[string]uint64
	clears map[string]*pendingClear // by the start of their ids
}

// pendingClear lists the primaries that are done. Only the retrying goroutine touches it.
type pendingClear struct{ swept map[string]bool }

// covers reports whether Redis may still hold an invalidated value for id.
func (p *pending) covers(id string) bool {
	if !p.some.Load() {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for start := range p.clears {
		if strings.HasPrefix(id, start) {
			return true
		}
	}
	return p.ids[id] != 0
}

func (p *pending) add(ids []string) {
	p.change(func() {
		p.serial++
		for _, id := range ids {
			p.ids[id] = p.serial
		}
		if len(p.ids) > maxPending {
			p.clearAll()
		}
	})
	p.added.Raise()
}

func (p *pending) clearAll() {
	p.ids, p.clears = map[string]uint64{}, map[string]*pendingClear{p.all: {swept: map[string]bool{}}}
}

func (p *pending) addClear(start string, swept map[string]bool) {
	p.change(func() {
		if p.clears[start] != nil {
			clear(swept) // this Clear may have begun before the one that it replaces
		}
		if p.clears[start] = (&pendingClear{swept: swept}); len(p.clears) > maxPendingPrefixes {
			p.clearAll()
		}
	})
	p.added.Raise()
}

func (p *pending) change(apply func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	apply()
	p.some.Store(len(p.ids) > 0 || len(p.clears) > 0)
}

func (p *pending) size() (keys int, clearing bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.ids), len(p.clears) > 0
}

// retryPending delivers pending invalidations until ctx ends.
func (l *Loader[K, V]) retryPending(ctx context.Context) {
	for {
		select {
		case <-l.pending.added:
		case <-ctx.Done():
			return
		}
		failing := false
		for l.pending.some.Load() {
			began := time.Now()
			err := l.deliver(ctx)
			if err == nil {
				continue
			}
			if !failing && ctx.Err() == nil {
				l.logger.Warn("invalidations are pending", "error", err)
			}
			failing = true
			// The longer the list, the longer the rest: retrying must not take a core.
			if !service.Sleep(ctx, retryEvery+min(time.Since(began)*4, time.Second)) {
				return
			}
		}
		if failing {
			l.logger.Info("pending invalidations were delivered")
		}
	}
}

// deliver tries once to send what is pending.
func (l *Loader[K, V]) deliver(ctx context.Context) error {
	p := &l.pending
	var (
		ids    []string
		serial uint64
		clears map[string]*pendingClear
	)
	p.change(func() { ids, serial, clears = slices.Collect(maps.Keys(p.ids)), p.serial, maps.Clone(p.clears) })

	failed, err := sendEach(ctx, ids, l.redis.invalidate)
	// sendEach keeps the order, so one pass tells the failed from the rest.
	p.change(func() {
		for _, id := range ids {
			if len(failed) > 0 && failed[0] == id {
				failed = failed[1:]
			} else if p.ids[id] <= serial {
				delete(p.ids, id)
			}
		}
	})
	for start, clearing := range clears {
		failure := l.sweep(ctx, start, clearing.swept)
		err = cmp.Or(failure, err)
		p.change(func() {
			if failure == nil && p.clears[start] == clearing {
				delete(p.clears, start)
			}
		})
	}
	return err
}
