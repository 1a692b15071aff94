package order

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

// placement is one order on its way, which identical orders can wait for.
type placement struct {
	home    *shard.Shard
	call    shard.OrderCall
	began   time.Time
	payload string

	changes   uint64        // the Store's count when it began
	done      chan struct{} // made by the first to wait
	receipt   record.Receipt
	err       error
	cancelled bool // its caller's ctx ended, which is nothing to the others
}

// placing is the orders in flight on this instance, by key.
//
// A double click sends one order twice. The second waits for the first and shares its
// answer, which saves a round trip but could be stale: the first is refused, this
// instance restocks the SKU, the second arrives, and only then does the refusal come
// back. So changes counts the calls that may have turned a refusal into an acceptance,
// and the second shares a refusal only if that count is the same for both.
type placing struct {
	mu      sync.Mutex
	orders  map[string]*placement
	changes uint64
}

// join waits for an identical order in flight, and returns it if its result is right
// for p too. Otherwise it returns nil: p must be placed, and then be given to finish.
func (t *placing) join(ctx context.Context, p *placement) (*placement, error) {
	for {
		first := t.enter(p)
		if first == nil {
			return nil, nil
		}
		select {
		case <-first.done:
		case <-ctx.Done():
			return nil, errs.Wrap(fault.ErrOutcomeUnknown, fault.WhyEnded(ctx))
		}
		if first.answers(p) {
			return first, nil
		}
	}
}

// enter returns the identical order that p can wait for, or nil.
func (t *placing) enter(p *placement) *placement {
	t.mu.Lock()
	defer t.mu.Unlock()
	p.changes = t.changes
	first := t.orders[p.call.Key]
	if first == nil {
		t.orders[p.call.Key] = p
		return nil
	}
	if first.call.Shape != p.call.Shape {
		return nil
	}
	if first.done == nil {
		first.done = make(chan struct{})
	}
	return first
}

// replayed returns a finished placement's result, as an identical order gets it.
func (p *placement) replayed() (record.Receipt, error) {
	receipt := p.receipt
	receipt.Replayed = receipt.State != ""
	return receipt, p.err
}

// answers reports whether a finished placement's result is right for a later,
// identical one. A refusal is right only if it is recent, and this Store has
// changed nothing in between.
func (p *placement) answers(later *placement) bool {
	if _, refused := errors.AsType[*fault.Refusal](p.err); refused {
		return p.changes == later.changes && later.began.Sub(p.began) < transfer.ShortageLasts
	}
	return !p.cancelled
}

// finish hands the result to the orders that wait for p.
func (t *placing) finish(p *placement, receipt record.Receipt, err error, cancelled bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.orders[p.call.Key] == p {
		delete(t.orders, p.call.Key)
	}
	if p.done != nil {
		p.receipt, p.err, p.cancelled = receipt, err, cancelled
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
