package stock

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// placement is one order on its way, which identical orders can wait for.
type placement struct {
	home  *shard
	call  orderCall
	began time.Time

	changes   uint64        // the Store's count when it began
	done      chan struct{} // made by the first to wait
	receipt   Receipt
	err       error
	cancelled bool // its caller's ctx ended, which is nothing to the others
}

// placing is the orders in flight on this instance, by key.
type placing struct {
	mu      sync.Mutex
	orders  map[string]*placement
	changes uint64 // calls that may have turned a refusal into an acceptance
}

// placeOnce lets identical orders in flight travel as one.
func (s *Store) placeOnce(ctx context.Context, p *placement) (Receipt, error) {
	t := &s.placing
	for {
		t.mu.Lock()
		p.changes = t.changes
		first := t.orders[p.call.key]
		if first == nil {
			t.orders[p.call.key] = p
		}
		if first == nil || first.call.shape != p.call.shape {
			t.mu.Unlock()
			receipt, err := s.place(ctx, p)
			t.finish(p, receipt, err, err != nil && ctx.Err() != nil)
			return receipt, err
		}
		if first.done == nil {
			first.done = make(chan struct{})
		}
		t.mu.Unlock()

		select {
		case <-first.done:
		case <-ctx.Done():
			return Receipt{}, &failure{ErrOutcomeUnknown, whyEnded(ctx)}
		}
		if first.answers(p) {
			s.counters.merged.Add(1)
			receipt := first.receipt.clone()
			receipt.Replayed = receipt.State != ""
			return receipt, first.err
		}
	}
}

// answers reports whether a finished placement's result is right for a later,
// identical one. A refusal is right only if it is recent, and this Store has
// changed nothing in between.
func (p *placement) answers(later *placement) bool {
	if _, refused := errors.AsType[*RefusalError](p.err); refused {
		return p.changes == later.changes && later.began.Sub(p.began) < shortageLasts
	}
	return !p.cancelled
}

func (t *placing) finish(p *placement, receipt Receipt, err error, cancelled bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.orders[p.call.key] == p {
		delete(t.orders, p.call.key)
	}
	if p.done != nil {
		p.receipt, p.err, p.cancelled = receipt.clone(), err, cancelled
		close(p.done)
	}
}

// changed keeps later orders from sharing an answer that predates a change. key
// is that of the order which changed, if any.
func (t *placing) changed(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changes++
	delete(t.orders, key)
}

func (r Receipt) clone() Receipt {
	r.Lines, r.Returned = slices.Clone(r.Lines), slices.Clone(r.Returned)
	return r
}
