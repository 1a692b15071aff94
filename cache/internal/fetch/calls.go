package fetch

import (
	"context"
	"sync"
	"time"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/spans"
)

// sourceCall is one call of the source.
type sourceCall struct {
	ctx    context.Context
	cancel context.CancelFunc
	ids    []string
	began  time.Time
	span   spans.Load
	then   func(answer)

	// Most calls are for one key, and find room for it here.
	oneKey [1]entry.Key
	oneID  [1]string
}

// sourceCalls is the set of calls that have no answer yet. A call may return just as its
// time is up. Whoever takes it out of the set answers it, and the other does nothing.
type sourceCalls struct {
	mu   sync.Mutex
	open map[*sourceCall]struct{} // nil once it is closed
}

// add returns false after close.
func (s *sourceCalls) add(c *sourceCall) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open != nil {
		s.open[c] = struct{}{}
	}
	return s.open != nil
}

func (s *sourceCalls) take(c *sourceCall) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, open := s.open[c]
	delete(s.open, c)
	return open
}

// takeOlder takes the calls of that age, and says how soon another can reach it.
func (s *sourceCalls) takeOlder(age time.Duration) (old []*sourceCall, next time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next = age
	for c := range s.open {
		left := age - time.Since(c.began)
		if left > 0 {
			next = min(next, left)
			continue
		}
		delete(s.open, c)
		old = append(old, c)
	}
	return old, next
}

// close takes all.
func (s *sourceCalls) close() map[*sourceCall]struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	open := s.open
	s.open = nil
	return open
}
