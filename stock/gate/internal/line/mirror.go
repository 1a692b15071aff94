package line

import (
	"context"
	"sync"
	"time"
)

// maxDismissed bounds the visitors whose refusal an instance remembers.
const maxDismissed = 1 << 20

// mirror is what one instance knows of the line. It may lack a visitor, but what it
// has is true as of its version: it forgets everyone when it has missed any news.
type mirror struct {
	timing Timing

	mu     sync.RWMutex
	totals totals
	places map[id]place
	moved  chan struct{} // closed when the version changes
	last   report        // the latest that the mirror had caught up with
	// dismissed has those who were told that the sale is over, while it stays so.
	dismissed map[id]struct{}
}

// place is a visitor's lease. The totals in it wrap around, and only their differences count.
type place struct {
	position uint32 // the rank plus the calls so far
	gone     uint32
	due      uint32 // in seconds of room time
	ranked   bool
}

// report is what a step says of the room's time and phase.
type report struct {
	sent    time.Time // by this process's clock, before the stock was read
	clock   time.Duration
	phase   Outcome
	opensIn time.Duration
}

func newMirror(timing Timing) *mirror {
	return &mirror{timing: timing, places: map[id]place{}, moved: make(chan struct{})}
}

func (m *mirror) state() totals {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.totals
}

// apply takes news from the subscription or from a reply, whichever brings it first.
func (m *mirror) apply(n news) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if n.version <= m.totals.version {
		return
	}
	if n.previous != m.totals.version || n.waiting+n.placed == 0 && len(m.places) > 0 {
		m.places = map[id]place{}
	}
	for _, e := range n.events {
		delete(m.dismissed, e.visitor)
		switch {
		case e.out:
			delete(m.places, e.visitor)
		case e.rank == placed:
			m.places[e.visitor] = place{} // a lease that has run out sends them to Redis
		default:
			m.places[e.visitor] = place{position: uint32(e.rank + n.calls), gone: uint32(n.gone), due: uint32(e.due / 1000), ranked: e.rank != unranked}
		}
	}
	m.totals = n.totals
	close(m.moved)
	m.moved = make(chan struct{})
}

// forget is for a Redis that has gone back to an earlier version.
func (m *mirror) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.totals, m.places, m.dismissed, m.last = totals{}, map[id]place{}, nil, report{}
}

// reach waits until the mirror has a version, and returns false if ctx ends first.
func (m *mirror) reach(ctx context.Context, version int64) bool {
	for {
		m.mu.RLock()
		reached, moved := m.totals.version >= version, m.moved
		m.mu.RUnlock()
		if reached {
			return true
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return false
		}
	}
}

// confirm takes the report of a step whose news the mirror has, and those whom the step dismissed.
func (m *mirror) confirm(r report, dismissed []id) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.sent.Before(m.last.sent) {
		return
	}
	m.last = r
	if !r.phase.over() || len(m.dismissed) >= maxDismissed {
		m.dismissed = nil
	}
	for _, visitor := range dismissed {
		if m.dismissed == nil {
			m.dismissed = map[id]struct{}{}
		}
		m.dismissed[visitor] = struct{}{}
	}
}

// knows reports whether the visitor has a place, in line or inside.
func (m *mirror) knows(visitor id) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	_, known := m.places[visitor]
	return known
}

// answer returns false if the visitor must ask Redis.
func (m *mirror) answer(visitor id, now time.Time) (Answer, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	age := now.Sub(m.last.sent)
	if m.last.phase.over() {
		_, told := m.dismissed[visitor]
		return Answer{Outcome: m.last.phase}, told && age < tickEvery
	}
	p, known := m.places[visitor]
	if !known || age >= trustedFor {
		return Answer{}, false
	}

	ahead := m.totals.waiting - 1
	if p.ranked {
		// Everyone who was called since the renewal stood ahead. Of those who went in
		// another way we cannot tell, so Redis is asked once they could matter.
		ahead = int64(p.position - uint32(m.totals.calls))
		unsure := int64(uint32(m.totals.gone) - p.gone)
		if ahead > 0 && 11*unsure > ahead {
			return Answer{}, false
		}
	} else if age >= m.last.opensIn {
		return Answer{}, false
	}

	pause := m.timing.pause(ahead)
	lease := time.Duration(p.due)*time.Second - (m.last.clock + age)
	return Answer{Outcome: Waiting, Ahead: ahead, Pause: pause}, lease >= pause+m.timing.Patience
}
