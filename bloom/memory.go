package bloom

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/internal/service"
)

// unknown stands for no message number. Zero is one: that of a filter without adds.
const unknown = -1

// mostBehind is how old an add may be that a copy in use lacks.
const mostBehind = 3 * time.Second

// started is what memory's times count from, by the monotonic clock.
var started = time.Now()

// memory is this instance's copy of the filter, and what it knows of that copy's worth.
type memory struct {
	serving atomic.Pointer[bitset] // nil while the answer is "maybe"
	doubted service.Signal         // wakes the goroutine that checks or reloads the copy
	lapses  atomic.Int64           // when the copy may be mostBehind; 0 for a filter without Redis

	mu        sync.Mutex
	copy      *bitset  // takes every add, served or not
	building  *bitset  // likewise: a Rebuild's, without Redis
	doubts    uint64   // rises whenever the copy may have missed something
	heard     int64    // the last message's number, or unknown
	overheard progress // of the last add to another generation
	listening bool
	closed    bool

	// unconfirmed is what Redis may not have yet, and whether it has failed.
	unconfirmed map[*addition]bool
	pending     int // keys whose addition has failed
	dropped     int // keys given up on, for which the stored filter must go
}

// hear takes a message. A gap in their numbers means that one was lost.
func (m *memory) hear(text string) {
	msg := parseMessage(text)
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case msg.named && !m.holds(msg.generation):
		m.overhear(msg)
	case msg.isAdd:
		if m.heard != unknown && msg.number > m.heard+1 {
			m.doubt()
		}
		m.heard = max(m.heard, msg.number)
		m.copy.add(msg.hashes...)
	case !m.holds(msg.switchedTo): // or else this instance has made the switch already
		m.doubt()
	}
}

func (m *memory) holds(generation uint64) bool {
	return m.copy != nil && m.copy.generation == generation
}

// overhear takes a message about another generation than the copy's. It is from another
// database, or else the copy is behind. Only Redis can tell which, so the copy stays in use.
func (m *memory) overhear(msg message) {
	if msg.isAdd && msg.generation != 0 {
		m.overheard = progress{msg.generation, msg.number}
		return
	}
	// A filter was switched or is missing. If it is ours, the next regular check is too late.
	m.doubted.Raise()
}

func (m *memory) listen(live bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listening = live
	m.doubt()
}

func (m *memory) doubt() {
	m.serving.Store(nil)
	m.doubts++
	m.doubted.Raise()
}

func (m *memory) distrust() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.doubt()
}

// vouch notes that the copy has every add from before a time.
func (m *memory) vouch(asOf time.Time) {
	m.lapses.Store(max(m.lapses.Load(), int64(asOf.Sub(started)+mostBehind)))
}

// lapsed reports whether nothing has vouched for the copy lately.
//
// A process that was frozen wakes with a copy that lacks all adds since then. A caller can
// run before the messages and the next check do, so only the clock can warn it.
func (m *memory) lapsed() bool {
	lapses := m.lapses.Load()
	return lapses != 0 && int64(time.Since(started)) >= lapses
}

func (m *memory) lastHeard() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.heard
}

// beginLoad comes before the stored filter is read. It returns the mark for serve.
func (m *memory) beginLoad() (mark uint64, listening bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.heard = unknown // a flush or a failover may have set the numbers back
	m.overheard = progress{}
	return m.doubts, m.listening
}

// receive returns the bitset to download a generation into. It takes every add
// from now on, and those before are in Redis or in unconfirmed.
func (m *memory) receive(s status) *bitset {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.copy == nil || m.copy.generation != s.current.id || m.copy.geometry != s.current.geometry {
		m.copy = newBitset(s.current.geometry, s.current.id)
	}
	for a := range m.unconfirmed {
		m.copy.add(a.hashes...)
	}
	m.heard = max(m.heard, s.adds)
	if m.overheard.generation == s.current.id {
		// That add may have come after the status. The download will have its bits, so it leaves no gap.
		m.heard = max(m.heard, m.overheard.adds)
	}
	return m.copy
}

// serve answers from the copy, unless there has been a doubt since the mark.
//
// A download takes several round trips. If the subscription breaks meanwhile, an add can
// reach a chunk that was already read, and its message be lost. Whatever notices such a
// thing raises the count of doubts, so the copy stays out of use and is downloaded again.
func (m *memory) serve(mark uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.doubts == mark && m.dropped == 0 && !m.closed {
		m.serving.Store(m.copy)
	}
}

// build makes a bitset take every add. With nil it stops that, and if adopt is set
// serves the bitset.
func (m *memory) build(set *bitset, adopt bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if adopt && !m.closed {
		m.copy = m.building
		m.serving.Store(m.copy)
	}
	m.building = set
}

func (m *memory) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	m.serving.Store(nil)
}
