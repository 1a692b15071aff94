package budget

import (
	"sync"
	"time"
)

// The table has room for 131,072 callers, in 3 MB.
const (
	sets = 1 << 14
	ways = 8
)

// table is one instance's own account of its callers. It knows of fewer calls than Redis
// does, so what it refuses Redis would refuse too. Times count from the instance's start.
type table struct {
	Rule
	sets [sets]set
}

// set holds the callers whose hashes end alike.
type set struct {
	mu sync.Mutex
	// latest is the latest time that a call has brought. Calls read the clock before they get mu,
	// and one that was overtaken would find a debt that lies too far ahead of its own reading.
	latest   time.Duration
	accounts [ways]account
}

type account struct {
	caller uint64
	whole  time.Duration // when the budget will be whole again, at the earliest
	// doubt is how many microseconds later that may be, since a round trip takes time.
	doubt   int32
	refused bool
}

// take charges one call, or returns how long the caller must wait.
func (t *table) take(caller uint64, now time.Duration) (wait time.Duration) {
	s := &t.sets[caller%sets]
	s.mu.Lock()
	defer s.mu.Unlock()
	now = max(now, s.latest)
	s.latest = now
	a := s.find(caller, now)
	if wait := t.wait(a.whole - now); wait > 0 {
		a.refused = true
		return wait + time.Duration(a.doubt)*time.Microsecond
	}
	a.whole = max(a.whole, now) + t.Interval
	return 0
}

// learn takes Redis's answer to a call that take has charged.
func (t *table) learn(caller uint64, v verdict) {
	s := &t.sets[caller%sets]
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest = max(s.latest, v.sent)
	a := s.find(caller, v.sent)
	if v.refused { // a refused call costs nothing
		a.whole, a.refused = a.whole-t.Interval, true
	}
	a.whole = max(a.whole, v.sent+v.debt)
	a.doubt = int32(min(v.took, time.Minute)/time.Microsecond) + 1
}

// find returns the caller's account. A new one takes the place of the one that is least worth keeping.
func (s *set) find(caller uint64, now time.Duration) *account {
	least := &s.accounts[0]
	for i := range s.accounts {
		a := &s.accounts[i]
		if a.caller == caller {
			return a
		}
		if a.yieldsTo(least, now) {
			least = a
		}
	}
	*least = account{caller: caller}
	return least
}

// yieldsTo puts callers who have been refused last, so that a flood of newcomers cannot free them.
func (a *account) yieldsTo(other *account, now time.Duration) bool {
	held, otherHeld := a.refused && a.whole > now, other.refused && other.whole > now
	if held != otherHeld {
		return otherHeld
	}
	return a.whole < other.whole
}
