// Package local is the level in process memory: copies of rows, and the stamps that
// say whether a copy may still be served.
//
// A message names a Redis key, which cannot be turned back into the application's.
// So nothing is deleted: each id hashes to a counter, which an invalidation raises.
// A copy carries a stamp, taken before Redis was asked, and is good only while the
// counter and the epoch stand where they stood then.
//
// That also settles a race. Redis sends an entry, the entry is invalidated, and the
// message overtakes the reply. The reply's stamp is then out of date before it is stored.
package local

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/cache/internal/basis"
)

// Memory is one cache's copies, whatever their type. [Copies] reads and writes them.
type Memory struct {
	copies  store // nil when the level is off
	front   front
	epoch   atomic.Uint32
	trusted atomic.Bool
	closed  atomic.Bool
	stripes []atomic.Uint32
	seed    maphash.Seed
	started time.Time
}

// Stamp records what this instance had heard about an id at one moment.
type Stamp struct {
	stripe       *atomic.Uint32
	count, epoch uint32
}

// Number differs between two stamps of an id if it was invalidated between them.
func (s Stamp) Number() uint64 { return uint64(s.epoch)<<32 | uint64(s.count) }

// Terms are the conditions under which an answer may be given again. Times are by [Memory.Now].
type Terms struct {
	Stamp   Stamp
	Expires time.Duration
	RenewAt time.Duration // when to replace the copy, if the key is hot
	Watch   *basis.Watch  // on what the row was built on; may be nil
}

// New returns a Memory that keeps nothing until it is trusted. With a negative
// number of entries it never does, and only gives stamps.
func New(bound Bound) (*Memory, error) {
	entries := bound.Entries
	if bound.Bytes > 0 {
		entries = int(min(bound.Bytes/itemOverhead, 1<<22))
	}
	// With two stripes or more to a copy, few copies go with a neighbour.
	stripes := 1 << min(max(bits.Len(uint(max(entries, 0)))+1, 14), 22)
	m := &Memory{stripes: make([]atomic.Uint32, stripes), seed: maphash.MakeSeed(), started: time.Now()}
	if entries < 0 {
		return m, nil
	}
	var err error
	m.front.reset(1)
	m.copies, err = newStore(bound, m.front.drop)
	return m, err
}

// On reports whether the level can keep copies.
func (m *Memory) On() bool { return m.copies != nil }

// Now returns the time since New.
func (m *Memory) Now() time.Duration { return time.Since(m.started) }

// Time undoes Now.
func (m *Memory) Time(now time.Duration) time.Time { return m.started.Add(now) }

// Stamp is to be taken before the step that reads the id's row.
func (m *Memory) Stamp(id string) Stamp {
	stripe := m.stripe(id)
	return Stamp{stripe: stripe, count: stripe.Load(), epoch: m.epoch.Load()}
}

// Valid reports whether the terms still hold.
func (m *Memory) Valid(t Terms) bool {
	return m.unmoved(t.Stamp) && m.Now() < t.Expires && t.Watch.Quiet()
}

func (m *Memory) unmoved(s Stamp) bool {
	return s.stripe.Load() == s.count && m.epoch.Load() == s.epoch
}

func (m *Memory) stripe(id string) *atomic.Uint32 {
	return &m.stripes[maphash.String(m.seed, id)&uint64(len(m.stripes)-1)]
}

// Outdate ends the id's stamps.
func (m *Memory) Outdate(id string) { m.stripe(id).Add(1) }

// OutdateAll ends all stamps.
func (m *Memory) OutdateAll() { m.epoch.Add(1) }

// Trust says whether copies may be kept. Withdrawing it drops those that were.
func (m *Memory) Trust(trusted bool) {
	m.trusted.Store(trusted)
	if !trusted {
		m.OutdateAll()
	}
}

// admits reports whether a copy may enter. If trust is withdrawn after this
// check, the epoch moves after it too.
func (m *Memory) admits(t Terms) bool {
	return m.On() && m.Valid(t) && m.trusted.Load() && !m.closed.Load()
}

// Size counts the copies, outdated ones included.
func (m *Memory) Size() int {
	if !m.On() {
		return 0
	}
	return m.copies.EstimatedSize()
}

// Close drops the copies for good, and their memory with them.
func (m *Memory) Close() {
	m.closed.Store(true)
	m.OutdateAll()
	if m.On() {
		m.copies.InvalidateAll()
		m.front.reset(1)
	}
}
