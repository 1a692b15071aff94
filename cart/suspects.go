package cart

import "sync"

// maxSuspects is the number at which a Store forgets its suspects, and finds them again.
const maxSuspects = 20_000

// suspects is the carts whose last save failed, by their escaped owners. They are
// saved after the others and apart from them, so that the others keep their batches.
// The zero value is empty.
type suspects struct {
	mu    sync.Mutex
	names map[string]bool
}

func (s *suspects) add(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names == nil || len(s.names) == maxSuspects {
		s.names = map[string]bool{}
	}
	s.names[name] = true
}

func (s *suspects) remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.names, name)
}

func (s *suspects) has(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.names[name]
}
