package stock_test

import (
	"context"
	"fmt"
	"strconv"

	"pgregory.net/rapid"

	"github.com/shopcache/shopcache/stock"
)

// modelDrawAmend draws an amendment, of a hold if the world has one.
func modelDrawAmend(t *rapid.T, w modelWorld) *modelCall {
	order, sku := modelPick(t, modelOrders), modelPick(t, len(modelSKUs))
	for i := 0; i < modelOrders && w.orders[order].state != stock.Held; i++ {
		order = (order + 1) % modelOrders
	}
	had := w.orders[order].lines
	var lines modelUnits
	lines[sku], lines[1-sku] = int64(1+modelPick(t, 4)), int64(modelPick(t, 3))
	if modelPick(t, 4) == 3 { // all that is left, or one more
		lines[sku] = max(had[sku]+w.skus[sku].available()+int64(modelPick(t, 2)), 1)
	}
	return modelAmend(order, modelPick(t, len(modelOrder{}.amendments)), lines)
}

func modelAmend(order, id int, lines modelUnits) *modelCall {
	request := stock.Amendment{ID: strconv.Itoa(id), Lines: lines.asLines()}
	request.Buyer, request.OrderID = modelOrderName(order)
	return &modelCall{
		name:  fmt.Sprintf("Amend(order %d, ID %d, %v)", order, id, lines),
		run:   func(ctx context.Context, s *stock.Store) modelAnswer { return modelReceipt(s.Amend(ctx, request)) },
		whole: func(w modelWorld, stale bool) []modelOutcome { return w.touch(order).amend(order, id, lines, stale) },
		wants: lines,
	}
}

// amend gives back the lines that grow, and places them anew as an order of their own
// would be. It then trims the others.
func (w modelWorld) amend(order, id int, lines modelUnits, stale bool) (outcomes []modelOutcome) {
	o := w.orders[order]
	switch {
	case o.unknown():
		return w.says(stock.ErrUnknownOrder)
	case o.amendments[id] == lines:
		return w.shows(order, true, o.ended())
	case o.amendments[id] != modelUnits{}:
		return w.says(stock.ErrConflict)
	case o.state == stock.Sold:
		return w.shows(order, false, stock.ErrConfirmed)
	case o.state != stock.Held:
		return w.shows(order, false, o.ended())
	}

	freed, grown := w, modelUnits{}
	for i, units := range lines {
		freed.skus[i].modelShelf = modelShelf{} // an amendment takes no back-orders
		if units > o.lines[i] {
			grown[i] = units
			freed.giveBack(order, i, o.lines[i], true)
		}
	}
	freed.orders[order] = modelOrder{}
	for _, placed := range freed.place(order, modelOrder{state: stock.Held, lines: grown}, stale) {
		if placed.answer.err != nil {
			outcomes = append(outcomes, w.says(placed.answer.err)...)
			continue
		}
		after, taken := placed.world, placed.world.orders[order]
		after.orders[order] = o
		amended := &after.orders[order]
		for i, units := range lines {
			after.skus[i].modelShelf = w.skus[i].modelShelf
			if grown[i] > 0 {
				amended.live[i], amended.counted[i] = true, taken.counted[i]
			} else {
				after.giveBack(order, i, o.lines[i]-units, true)
			}
		}
		if o.first == (modelUnits{}) {
			amended.first = o.lines
		}
		amended.lines, amended.amendments[id] = lines, lines
		outcomes = append(outcomes, after.shows(order, false, nil)...)
	}
	return outcomes
}
