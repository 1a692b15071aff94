package invalidation

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/shopcache/shopcache/cache/internal/remote"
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
	// ran has the ids that their primary has removed, and only its replicas may not. Each
	// has the count of remote.Redis.Openings until which that holds. They are not removed
	// again, or a stalled replica would have every fill undone.
	ran    map[string]uint64
	clears map[string]*pendingClear // by the start of their ids
}

// pendingClear lists the primaries that are done. Only the retrying goroutine changes it.
type pendingClear struct {
	swept map[string]bool
	ran   atomic.Uint64 // as pending.ran, or 0
}

func (c *pendingClear) hasRun(openings uint64) bool { return openings != 0 && c.ran.Load() == openings }

func newClear() *pendingClear { return &pendingClear{swept: map[string]bool{}} }

func newPending(all string) *pending {
	return &pending{all: all, added: service.NewSignal(), ids: map[string]uint64{}, ran: map[string]uint64{}, clears: map[string]*pendingClear{}}
}

// covers reports whether Redis may still hold an invalidated value for id.
func (p *pending) covers(id string, openings uint64) bool {
	if !p.some.Load() {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for start, clearing := range p.clears {
		if strings.HasPrefix(id, start) && !clearing.hasRun(openings) {
			return true
		}
	}
	return p.ids[id] != 0 && !p.hasRun(id, openings)
}

func (p *pending) hasRun(id string, openings uint64) bool {
	return openings != 0 && p.ran[id] == openings
}

// add takes the ids that failed, in a call that began at so many openings.
func (p *pending) add(receipt remote.Receipt, openings uint64) {
	p.change(func() {
		p.serial++
		// An earlier invalidation that failed may be of a later commit than this one.
		ran := slices.DeleteFunc(receipt.Unreplicated, func(id string) bool { return p.ids[id] != 0 && !p.hasRun(id, openings) })
		for _, id := range receipt.Failed {
			p.ids[id] = p.serial
			delete(p.ran, id)
		}
		for _, id := range ran {
			p.ran[id] = openings
		}
		if len(p.ids) > maxPending {
			p.clearAll()
		}
	})
	p.added.Raise()
}

func (p *pending) clearAll() {
	p.ids, p.ran = map[string]uint64{}, map[string]uint64{}
	p.clears = map[string]*pendingClear{p.all: newClear()}
}

func (p *pending) addClear(start string, clearing *pendingClear) {
	p.change(func() {
		if p.clears[start] != nil {
			clearing = newClear() // this Clear may have begun before the one that it replaces
		}
		p.clears[start] = clearing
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
	ids, ran []string // to be removed, and only to be confirmed
	openings uint64
	serial   uint64
	clears   map[string]*pendingClear
}

func (p *pending) snapshot(openings uint64) backlog {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := backlog{openings: openings, serial: p.serial, clears: maps.Clone(p.clears)}
	for id := range p.ids {
		if p.hasRun(id, openings) {
			b.ran = append(b.ran, id)
		} else {
			b.ids = append(b.ids, id)
		}
	}
	return b
}

// settle removes some of the backlog's ids, but for those that failed again.
//
// Redis may carry out the retry of an id, then take a fill, and then miss a second
// invalidation of that id, all before the retry's reply arrives. The second has a
// higher number than the backlog, and so stays pending.
func (p *pending) settle(sent backlog, ids []string, receipt remote.Receipt) {
	failed := receipt.Failed
	p.change(func() {
		for _, id := range receipt.Unreplicated {
			if serial := p.ids[id]; serial != 0 && serial <= sent.serial {
				p.ran[id] = sent.openings
			}
		}
		for _, id := range ids {
			if len(failed) > 0 && failed[0] == id {
				failed = failed[1:]
			} else if p.ids[id] <= sent.serial {
				delete(p.ids, id)
				delete(p.ran, id)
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
