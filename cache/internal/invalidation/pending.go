package invalidation

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/shopcache/shopcache/internal/service"
)

const (
	// maxPending is the number of keys past which one Clear stands in for them all.
	maxPending = 100_000
	// maxPendingPrefixes is the same for prefixes.
	maxPendingPrefixes = 64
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

func newPending(all string) *pending {
	return &pending{all: all, added: service.NewSignal(), ids: map[string]uint64{}, clears: map[string]*pendingClear{}}
}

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
	p.ids = map[string]uint64{}
	p.clears = map[string]*pendingClear{p.all: {swept: map[string]bool{}}}
}

func (p *pending) addClear(start string, swept map[string]bool) {
	p.change(func() {
		if p.clears[start] != nil {
			clear(swept) // this Clear may have begun before the one that it replaces
		}
		p.clears[start] = &pendingClear{swept: swept}
		if len(p.clears) > maxPendingPrefixes {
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

// backlog is what was pending at one moment.
type backlog struct {
	ids    []string
	serial uint64
	clears map[string]*pendingClear
}

func (p *pending) snapshot() backlog {
	p.mu.Lock()
	defer p.mu.Unlock()
	return backlog{ids: slices.Collect(maps.Keys(p.ids)), serial: p.serial, clears: maps.Clone(p.clears)}
}

// settle removes the backlog's ids but for the failed ones, which are in the same order.
//
// Redis may carry out the retry of an id, then take a fill, and then miss a second
// invalidation of that id, all before the retry's reply arrives. The second has a
// higher number than the backlog, and so stays pending.
func (p *pending) settle(sent backlog, failed []string) {
	p.change(func() {
		for _, id := range sent.ids {
			if len(failed) > 0 && failed[0] == id {
				failed = failed[1:]
			} else if p.ids[id] <= sent.serial {
				delete(p.ids, id)
			}
		}
	})
}

// settleClear removes a clear, unless a later one has taken its place.
func (p *pending) settleClear(start string, sent *pendingClear) {
	p.change(func() {
		if p.clears[start] == sent {
			delete(p.clears, start)
		}
	})
}
