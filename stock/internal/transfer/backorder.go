package transfer

import (
	"context"
	"slices"
	"time"

	"github.com/shopcache/shopcache/stock/internal/record"
)

// Only a SKU's owner goes below zero for back-orders, so one script keeps the limit. The units
// that it lends travel like any others. The SKU is paused meanwhile, and each order gets a
// pass from its fetch, which says how many of its units do not exist.

// lastUnitsTurn is how long an order has to take the last units in stock with its back-order.
const lastUnitsTurn = 250 * time.Millisecond

// backorderLimit returns the SKU's limit, or 0 if its owner did not answer.
func (v *View) backorderLimit() int64 {
	if owner := v.owner(); owner != nil && owner.Exists() {
		return owner.BackorderLimit()
	}
	return 0
}

// overdraftOf returns how far below zero this view lets a share go.
func (v *View) overdraftOf(b *Balance) int64 {
	if v.lending && b == v.owner() {
		return b.BackorderLimit()
	}
	return 0
}

// needsLoan reports whether no demand can be met from stock, and one can as a back-order.
func (v *View) needsLoan(demands []demand, smallest int64) bool {
	stock, limit := v.available(), v.backorderLimit()
	return limit > 0 && v.Err == nil && stock < smallest &&
		slices.ContainsFunc(demands, func(d demand) bool { return d.backorder && d.units <= stock+limit })
}

// beginLending returns a view that is lending if passes may be given now, and the units
// that exist and are this caller's to hand out.
//
// Two orders for five units could each be told that they have the last two that exist. So a
// caller that sees any pauses the SKU anew, which voids every pass. The units that it reads
// after that are its own, since the next caller that sees them voids its passes too.
// Each has a turn in which it is left alone, or rivals could void each other for ever.
func (v *View) beginLending(ctx context.Context) (_ *View, stock int64) {
	d, own := v.owner().Definition, false
	switch {
	case !d.Lending() || v.available() > 0:
		var turn time.Duration
		if v.available() > 0 {
			turn = lastUnitsTurn
		}
		d = d.Pause()
		v, own = v.redefine(ctx, d, turn)
		if !own {
			return v, 0
		}
	case !v.Agrees(d):
		v = Publish(ctx, v.owner().shard.Set, v.SKU, d)
	}
	stock = max(v.available(), 0)
	if !v.Agrees(d) || stock > 0 && !own {
		return v, 0
	}

	// After a count or a lower limit the owner can be beyond its limit, while other shards
	// have units. Those must not be sold again.
	v.lending = true
	if v.indebted() {
		return v.payDebts(ctx), 0
	}
	return v, stock
}

// pass returns the pass for a demand, which takes the first of the units that exist.
func (v *View) pass(d demand, stock int64) *record.Pass {
	owner := v.owner()
	return &record.Pass{
		SKU: record.Unescape(v.SKU), Generation: owner.Generation, Version: owner.Version,
		Overdraft: v.overdraftOf(v.On(d.home)), Backordered: max(d.units-stock, 0),
	}
}
