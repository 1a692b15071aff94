package bloom

import (
	"context"
	"math"
	"sync"
)

// progress is how far the stored filter has come. It goes back only when Redis
// loses writes, in a failover or a restart from a snapshot. What is left then
// looks whole, but may lack keys.
//
// Instances on the roll have handed their adds back before anyone reads this, and so
// made up the number. It is still short if the writer has closed or is of format v1.
type progress struct {
	generation uint64
	adds       int64
}

func (p progress) before(other progress) bool {
	return p.generation < other.generation || p.generation == other.generation && p.adds < other.adds
}

// furthest is the greatest progress that Redis has reported to this instance.
type furthest struct {
	mu sync.Mutex
	progress
}

func (f *furthest) load() progress {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.progress
}

func (f *furthest) raise(p progress) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.before(p) {
		f.progress = p
	}
}

// reset lets the next generation have any ID, since a new primary has another clock.
func (f *furthest) reset() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.progress = progress{}
}

// checkProgress takes the number of adds that a script found and left, and the
// furthest progress from before it was sent. It gives up a filter that has gone
// back, and then returns errChanged.
func (r *remote) checkProgress(ctx context.Context, h header, furthest progress, found, left int64) error {
	switch {
	case h.current.id == 0:
		r.furthest.reset()
		return nil
	case !(progress{h.current.id, found}).before(furthest):
		r.furthest.raise(progress{h.current.id, left})
		return nil
	}
	// Should giving up fail, later adds must not make up the number.
	r.furthest.raise(progress{h.current.id, math.MaxInt64})
	if err := r.replace(ctx, h, newHeader(generation{}, generation{})); err != nil {
		return err
	}
	r.logger.Warn("Redis has lost writes to the filter, so every answer is maybe until a Rebuild")
	return errChanged
}
