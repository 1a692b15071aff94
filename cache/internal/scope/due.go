package scope

import (
	"slices"
	"sync"
	"time"
)

// Due is the time by which a caller needs an answer, on the process's monotonic clock. Zero is never.
type Due time.Duration

var epoch = time.Now()

// DueAt returns a time as a Due.
func DueAt(t time.Time) Due { return Due(max(t.Sub(epoch), 1)) }

// Time is the inverse of DueAt.
func (d Due) Time() time.Time { return epoch.Add(time.Duration(d)) }

// Before reports whether d comes before the other, either of which may be never.
func (d Due) Before(other Due) bool { return d != 0 && (other == 0 || d < other) }

// Dues has a Due for each caller that waits, earliest first.
type Dues []Due

// Replace takes one Due out and puts another in. Either may be zero.
func (d *Dues) Replace(old, next Due) {
	if i, found := slices.BinarySearch(*d, old); found {
		*d = slices.Delete(*d, i, i+1)
	}
	if next != 0 {
		i, _ := slices.BinarySearch(*d, next)
		*d = slices.Insert(*d, i, next)
	}
}

func (d *Dues) first() Due {
	if len(*d) == 0 {
		return 0
	}
	return (*d)[0]
}

// callers is what a load knows of those who wait for it.
type callers struct {
	mu         sync.Mutex
	dues       Dues
	moved      chan struct{} // made by the first read that has to wait
	hurriedFor Due
}

// Expect replaces the Due of one of the load's callers.
func (s *Scope) Expect(old, next Due) {
	c := &s.callers
	c.mu.Lock()
	defer c.mu.Unlock()
	first := c.dues.first()
	c.dues.Replace(old, next)
	if c.moved != nil && c.dues.first() != first {
		close(c.moved)
		c.moved = nil
	}
}

// Due returns the earliest Due of the load's callers, and a channel that is closed when that changes.
func (s *Scope) Due() (Due, <-chan struct{}) {
	if s == nil {
		return 0, nil
	}
	c := &s.callers
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.moved == nil {
		c.moved = make(chan struct{})
	}
	return c.dues.first(), c.moved
}

// Hurry notes that a read inside the load has stopped waiting, for the sake of a caller with that Due.
func (s *Scope) Hurry(due Due) {
	c := &s.callers
	c.mu.Lock()
	defer c.mu.Unlock()
	if due.Before(c.hurriedFor) {
		c.hurriedFor = due
	}
}

// HurriedFor returns the earliest Due that was passed to Hurry, if the load is degraded.
func (s *Scope) HurriedFor() Due {
	if !s.Degraded() {
		return 0
	}
	s.callers.mu.Lock()
	defer s.callers.mu.Unlock()
	return s.callers.hurriedFor
}
