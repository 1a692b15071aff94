package restore

import (
	"fmt"

	"github.com/shopcache/shopcache/stock/internal/order"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// playSales carries out the committed verdicts in the histories of the lost shards, and then
// what is owed for events that came late.
//
// A transaction commits, and then its instance dies with Redis. No event tells of the pin, and
// perhaps none of the hold. If the verdict were carried only after the shard had opened, the
// hold could expire first, or be missing, and another buyer would get the same units.
func (r *restoration) playSales(sales []order.Verdict) error {
	for _, sale := range sales {
		home := sale.Home(r.Set)
		if h := r.histories[home]; h != nil {
			if err := h.playSteps(home, sale.Name, sale.Steps(home, h.order(sale.Name), r.now), r.now); err != nil {
				return err
			}
		}
	}
	for home, h := range r.histories {
		if err := h.playOwed(home, r.now); err != nil {
			return err
		}
		if len(h.sales) > 0 {
			h.countHolds()
		}
	}
	return nil
}

// playOwed makes the calls of withdrawn events again, on the orders as they stand now.
func (h *history) playOwed(home *shard.Shard, now int64) error {
	for _, e := range h.late.owed {
		if _, sentAgain := h.requests[home.Keys.Returned(e.Subject, record.Escape(e.RequestID))]; sentAgain {
			continue
		}
		if err := h.playSteps(home, e.Subject, order.Again(home, &e, h.order(e.Subject), now), now); err != nil {
			return err
		}
	}
	return nil
}

// order is zero for an order that is not known.
func (h *history) order(name string) record.Order {
	if raw := h.orders[name].raw; raw != "" {
		return (&record.Fields{Rest: raw}).Order()
	}
	return record.Order{}
}

// playSteps makes new events of an order.
func (h *history) playSteps(home *shard.Shard, name string, steps []*record.Step, now int64) error {
	for _, step := range steps {
		line := step.Line(name, func(sku string) bool { return step.After.Position <= h.sku(record.Escape(sku)).since })
		// The event gets its own position when the shard opens.
		e, err := record.ParseEntry(fmt.Sprintf("%v %d %d %d %s", home.Set.Identity, home.Index, h.position, now, line))
		if err != nil {
			return err
		}
		h.play(&e, now)
		h.rememberRequest(home, &e, now)
		h.sales = append(h.sales, line)
	}
	return nil
}
