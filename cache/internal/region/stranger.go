package region

import (
	"context"
	"sync"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/token"
)

// Stranger is an instance that owes the regions something, and has no clients for them. The zero value is ready.
type Stranger struct {
	mu   sync.Mutex
	last string // the name of its latest debt
}

// Owe leaves the debt of an instance that has closed. The next instance with Regions then clears them all.
//
// Each debt has a new name, because whoever has taken one over removes it a moment later, and
// would remove its successor too. It replaces the one before, so they do not pile up.
func (s *Stranger) Owe(ctx context.Context, cache entry.Keyspace, home *pipeline.Pipeline) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := token.New()
	if err := home.Do(ctx, script.Call(debtsOf(cache), name, left, s.last)).Error(); err != nil {
		return err
	}
	s.last = name
	return nil
}
