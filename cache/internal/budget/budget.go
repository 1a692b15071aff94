// Package budget shares MaxFleetLoads among the instances of a cache.
//
// Redis lends permits to instances, not to loads. An instance keeps its permits while it
// uses them and nobody is short of any, so a steady stream of loads costs no round trip each.
//
// The permits that Redis has lent never add up to more than the budget, and an instance never
// runs more loads than Redis has down for it. So it starts to use a permit only after the reply
// that grants it, and stops before the report that gives it back. A lost reply leaves one unused.
package budget

import (
	"slices"
	"sync"
	"time"

	"github.com/shopcache/shopcache/internal/service"
)

// Budget is one instance's part in it. A nil one has no limit, and is good for Release, Waiting, Contended and Spare only.
type Budget struct {
	limit int
	due   service.Signal // a report should not wait for its time

	mu      sync.Mutex
	running int
	waiting []Ticket // at most MaxLoads
	peak    int      // of the need, lately

	allowed   int
	until     time.Time // when Redis may lend those permits to others
	reported  int       // the need that Redis knows of
	contended bool      // another instance is short of permits

	instances int       // as last seen
	alone     bool      // Redis cannot be reached
	wary      time.Time // until then, others may be running loads that Redis does not know of
}

// Ticket is closed when its load has a permit.
type Ticket chan struct{}

// Ask queues a load. The caller must Withdraw the ticket, or Release its permit.
func (b *Budget) Ask() Ticket {
	t := make(Ticket)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = append(b.waiting, t)
	b.peak = max(b.peak, b.need())
	b.admit()
	if len(b.waiting) > 0 && !b.alone && b.need() > b.reported {
		b.due.Raise()
	}
	return t
}

// Withdraw gives up a ticket, and any permit that it has got meanwhile.
func (b *Budget) Withdraw(t Ticket) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(b.waiting, t); i >= 0 {
		b.waiting = slices.Delete(b.waiting, i, i+1)
	} else {
		b.running--
	}
	b.eased()
}

// Release ends a load.
func (b *Budget) Release() {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running--
	b.eased()
}

// Waiting returns the number of loads that have no permit yet.
func (b *Budget) Waiting() int {
	if b == nil {
		return 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiting)
}

// Contended reports whether a load on another instance was waiting for a permit lately.
func (b *Budget) Contended() bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.contended
}

// Spare reports whether this instance needs under half of an even share, and no other is short of permits.
func (b *Budget) Spare() bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.contended && 2*b.need() < b.share()
}

// The caller of the methods below holds the mutex.

func (b *Budget) eased() {
	b.admit()
	if b.contended {
		b.due.Raise()
	}
}

func (b *Budget) admit() {
	for len(b.waiting) > 0 && b.running < b.allowed && (b.alone || time.Now().Before(b.until)) {
		close(b.waiting[0])
		b.waiting = b.waiting[1:]
		b.running++
	}
}

func (b *Budget) need() int { return min(b.running+len(b.waiting), b.limit) }

// share is what an instance may run when it cannot ask. It is never zero, so that reads go on.
func (b *Budget) share() int { return max(b.limit/b.instances, 1) }
