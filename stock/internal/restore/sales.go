package restore

import (
	"fmt"

	"github.com/shopcache/shopcache/stock/internal/order"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// playSales carries out the committed verdicts in the histories of the lost shards.
//
// A transaction commits, and then its instance dies with Redis. No event tells of the pin, and
// perhaps none of the hold. If the verdict were carried only after the shard had opened, the
// hold could expire first, or be missing, and another buyer would get the same units.
func (r *restoration) playSales(sales []order.Verdict) error {
	for _, sale := range sales {
		home := sale.Home(r.Set)
		if h := r.histories[home]; h != nil {
			if err := h.playSale(home, sale, r.now); err != nil {
				return err
			}
		}
	}
	for _, h := range r.histories {
		if len(h.sales) > 0 {
			h.countHolds()
		}
	}
	return nil
}

// lateSales returns a verdict for each sale whose events were withdrawn. Its buyer was told
// yes, so it stands, unless the order has been cancelled since.
func (h *history) lateSales() (sales []order.Verdict) {
	for name, raw := range h.late.sold {
		if state := h.order(name).State; state == record.OrderHeld || state == record.OrderExpired {
			sold := (&record.Fields{Rest: raw}).Order()
			sales = append(sales, order.Verdict{Pinned: order.Pinned{Name: name, Hold: sold}, State: record.Sold})
		}
	}
	return sales
}

// order is zero for an order that is not known.
func (h *history) order(name string) record.Order {
	if raw := h.orders[name].raw; raw != "" {
		return (&record.Fields{Rest: raw}).Order()
	}
	return record.Order{}
}

func (h *history) playSale(home *shard.Shard, sale order.Verdict, now int64) error {
	for _, step := range sale.Steps(home, h.order(sale.Name), now) {
		line := step.Line(sale.Name, func(sku string) bool { return step.After.Position <= h.sku(record.Escape(sku)).since })
		// The event gets its own position when the shard opens.
		e, err := record.ParseEntry(fmt.Sprintf("%v %d %d %d %s", home.Set.Identity, home.Index, h.position, now, line))
		if err != nil {
			return err
		}
		h.play(&e, now)
		h.sales = append(h.sales, line)
	}
	return nil
}
