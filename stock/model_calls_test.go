package stock_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"pgregory.net/rapid"

	"github.com/shopcache/shopcache/stock"
)

const modelBriefHold = 15 * time.Millisecond

var modelFarFuture = time.Date(2300, 1, 1, 0, 0, 0, 0, time.UTC)

// modelCall is one call, on a Store and in the model.
type modelCall struct {
	name  string
	run   func(ctx context.Context, s *stock.Store) modelAnswer
	whole func(w modelWorld, stale bool) []modelOutcome
	// part is what a call that changes a definition can leave half done. Other calls are atomic.
	part func(w modelWorld) []modelOutcome

	wants    modelUnits                     // what it can be short of
	restocks func(a modelAnswer) modelUnits // what it gave back, if it succeeded
	unknown  bool                           // it ended in ErrOutcomeUnknown
}

// modelError reduces an error to the one that a caller branches on.
func modelError(err error) error {
	for _, known := range []error{
		stock.ErrOutcomeUnknown, stock.ErrUnavailable, stock.ErrUnknownSKU, stock.ErrNotOnSale, stock.ErrBuyerLimit,
		stock.ErrInsufficient, stock.ErrReturnLimit, stock.ErrHeld, stock.ErrCancelled, stock.ErrExpired,
		stock.ErrConfirmed, stock.ErrUnknownOrder, stock.ErrConflict,
	} {
		if errors.Is(err, known) {
			return known
		}
	}
	return err
}

func modelReceipt(r stock.Receipt, err error) modelAnswer {
	count := func(lines []stock.Line) (units modelUnits) {
		for _, line := range lines {
			units[slices.Index(modelSKUs[:], line.SKU)] += line.Units
		}
		return units
	}
	return modelAnswer{err: modelError(err), state: r.State, lines: count(r.Lines), returned: count(r.Returned), replayed: r.Replayed}
}

func (u modelUnits) asLines() (lines []stock.Line) {
	for i, units := range u {
		if units > 0 {
			lines = append(lines, stock.Line{SKU: modelSKUs[i], Units: units})
		}
	}
	return lines
}

func modelOrderName(order int) (buyer, id string) {
	return modelBuyers[order%len(modelBuyers)], strconv.Itoa(order / len(modelBuyers))
}

func modelCreate(sku int, item modelItem) *modelCall {
	rules := modelRules[item.rules]
	return &modelCall{
		name: fmt.Sprintf("Recreate(SKU %d, %+v)", sku, item),
		run: func(ctx context.Context, s *stock.Store) modelAnswer {
			return modelAnswer{err: modelError(s.Recreate(ctx, stock.Item{SKU: modelSKUs[sku], Units: item.units, PerBuyer: rules.PerBuyer}))}
		},
		whole: func(w modelWorld, _ bool) []modelOutcome { return w.create(sku, item) },
	}
}

func modelAdjust(sku, id int, delta int64) *modelCall {
	var wants, gives modelUnits
	wants[sku], gives[sku] = max(-delta, 0), max(delta, 0)
	return &modelCall{
		name: fmt.Sprintf("Adjust(SKU %d, ID %d, %+d)", sku, id, delta),
		run: func(ctx context.Context, s *stock.Store) modelAnswer {
			return modelAnswer{err: modelError(s.Adjust(ctx, stock.Adjustment{ID: strconv.Itoa(id), SKU: modelSKUs[sku], Delta: delta}))}
		},
		whole: func(w modelWorld, stale bool) []modelOutcome { return w.adjust(sku, id, delta, stale) },
		wants: wants, restocks: func(modelAnswer) modelUnits { return gives },
	}
}

func modelSetRules(sku, rules int, byClosing bool) *modelCall {
	return &modelCall{
		name: fmt.Sprintf("SetRules(SKU %d, rules %d, by CloseSale: %t)", sku, rules, byClosing),
		run: func(ctx context.Context, s *stock.Store) modelAnswer {
			if byClosing {
				return modelAnswer{err: modelError(s.CloseSale(ctx, modelSKUs[sku]))}
			}
			return modelAnswer{err: modelError(s.SetRules(ctx, modelSKUs[sku], modelRules[rules]))}
		},
		whole: func(w modelWorld, _ bool) []modelOutcome { return w.setRules(sku, rules) },
		part:  func(w modelWorld) []modelOutcome { return w.setRulesInPart(sku, rules) },
	}
}

func modelDelete(sku int) *modelCall {
	return &modelCall{
		name: fmt.Sprintf("Delete(SKU %d)", sku),
		run: func(ctx context.Context, s *stock.Store) modelAnswer {
			return modelAnswer{err: modelError(s.Delete(ctx, modelSKUs[sku]))}
		},
		whole: func(w modelWorld, _ bool) []modelOutcome { return w.delete(sku) },
		part:  func(w modelWorld) []modelOutcome { return w.deleteInPart(sku) },
	}
}

func modelLevelOf(sku int) *modelCall {
	return &modelCall{
		name: fmt.Sprintf("Level(SKU %d)", sku),
		run: func(ctx context.Context, s *stock.Store) (a modelAnswer) {
			level, err := s.Level(ctx, modelSKUs[sku])
			if !errors.Is(err, stock.ErrUnknownSKU) {
				a.levels[sku], a.err = modelLevel{err == nil, level}, modelError(err)
			}
			return a
		},
		whole: func(w modelWorld, _ bool) []modelOutcome { return w.level(sku) },
	}
}

// modelLevels reads both SKUs in one call, so that no expiry falls between them.
func modelLevels(skus ...int) *modelCall {
	return &modelCall{
		name: "Levels",
		run: func(ctx context.Context, s *stock.Store) modelAnswer {
			levels, err := s.Levels(ctx, modelSKUs[:])
			a := modelAnswer{err: modelError(err)}
			for _, i := range skus {
				a.levels[i].Level, a.levels[i].exists = levels[modelSKUs[i]]
			}
			return a
		},
		whole: func(w modelWorld, _ bool) []modelOutcome { return w.level(skus...) },
	}
}

func modelPlace(order int, wanted modelOrder) *modelCall {
	request := stock.Order{Lines: wanted.lines.asLines()}
	request.Buyer, request.ID = modelOrderName(order)
	if wanted.brief {
		request.HoldTTL = modelBriefHold
	}
	return &modelCall{
		name: fmt.Sprintf("Place(order %d, %s, %v, brief: %t)", order, wanted.state, wanted.lines, wanted.brief),
		run: func(ctx context.Context, s *stock.Store) modelAnswer {
			if wanted.state == stock.Held {
				return modelReceipt(s.Reserve(ctx, request))
			}
			return modelReceipt(s.Deduct(ctx, request))
		},
		whole: func(w modelWorld, stale bool) []modelOutcome { return w.touch(order).place(order, wanted, stale) },
		wants: wanted.lines,
	}
}

type modelMethod func(s *stock.Store, ctx context.Context, buyer, orderID string) (stock.Receipt, error)

func modelFollowUp(name string, order int, method modelMethod, model func(modelWorld, int) []modelOutcome) *modelCall {
	buyer, id := modelOrderName(order)
	return &modelCall{
		name:  fmt.Sprintf("%s(order %d)", name, order),
		run:   func(ctx context.Context, s *stock.Store) modelAnswer { return modelReceipt(method(s, ctx, buyer, id)) },
		whole: func(w modelWorld, _ bool) []modelOutcome { return model(w.touch(order), order) },
	}
}

func modelLookup(order int) *modelCall {
	return modelFollowUp("Lookup", order, (*stock.Store).Lookup, modelWorld.lookup)
}

func modelCancel(order int) *modelCall {
	call := modelFollowUp("Cancel", order, (*stock.Store).Cancel, modelWorld.cancel)
	call.restocks = func(a modelAnswer) modelUnits { return a.lines }
	return call
}

func modelExtend(order int) *modelCall {
	return modelFollowUp("Extend", order, func(s *stock.Store, ctx context.Context, buyer, id string) (stock.Receipt, error) {
		return s.Extend(ctx, buyer, id, time.Hour)
	}, modelWorld.extend)
}

func modelTakeBack(order, id int, request modelReturn) *modelCall {
	return modelFollowUp(fmt.Sprintf("Return %d %+v", id, request), order,
		func(s *stock.Store, ctx context.Context, buyer, orderID string) (stock.Receipt, error) {
			return s.Return(ctx, stock.Return{
				ID: strconv.Itoa(id), Buyer: buyer, OrderID: orderID, Lines: request.lines.asLines(), Restock: request.restock,
			})
		},
		func(w modelWorld, order int) []modelOutcome { return w.takeBack(order, id, request) })
}

// modelPick draws a number below n. rapid's own numbers favor the small ones,
// which would leave most kinds of call rare.
func modelPick(t *rapid.T, n int) int {
	return rapid.Custom(func(t *rapid.T) (bits int) {
		for range 10 {
			if bits *= 2; rapid.Bool().Draw(t, "bit") {
				bits++
			}
		}
		return bits * n >> 10
	}).Draw(t, "pick")
}

func modelDrawItem(t *rapid.T) modelItem {
	return modelItem{units: []int64{20, 11, 3, 0}[modelPick(t, 7)/2], rules: max(modelPick(t, 4)-1, 0)}
}

// modelDrawCall draws a call. It looks at one world, so that most calls have something to work on.
func modelDrawCall(t *rapid.T, w modelWorld) *modelCall {
	sku, order := modelPick(t, len(modelSKUs)), modelPick(t, modelOrders)
	seek := func(known bool) {
		if modelPick(t, 8) < 7 {
			for i := 0; i < modelOrders && (w.orders[order].lines != modelUnits{}) != known; i++ {
				order = (order + 1) % modelOrders
			}
		}
	}
	var lines modelUnits
	lines[1-sku] = int64(max(modelPick(t, 5)-2, 0))
	lines[sku] = int64(1 + modelPick(t, 3))
	kind := modelPick(t, 32)
	if s := w.skus[sku]; kind%2 == 0 && s.doomed {
		return modelDelete(sku)
	} else if kind%2 == 0 && !s.exists {
		return modelCreate(sku, modelDrawItem(t))
	}

	seek(kind >= 11)
	switch {
	case kind < 11:
		if modelPick(t, 4) == 3 { // all that is left, or one more
			lines[sku] = max(w.skus[sku].available()+int64(modelPick(t, 2)), 1)
		}
		if kind < 5 {
			return modelPlace(order, modelOrder{state: stock.Sold, lines: lines})
		}
		return modelPlace(order, modelOrder{state: stock.Held, lines: lines, brief: kind > 7})
	case kind < 13:
		return modelFollowUp("Confirm", order, (*stock.Store).Confirm, modelWorld.confirm)
	case kind < 16:
		return modelCancel(order)
	case kind < 17:
		return modelExtend(order)
	case kind < 18:
		return modelLookup(order)
	case kind < 21:
		if modelPick(t, 4) < 3 && w.orders[order].lines != (modelUnits{}) {
			lines = modelUnits{min(w.orders[order].lines[0], 1), min(w.orders[order].lines[1], 1)}
		}
		return modelTakeBack(order, modelPick(t, len(modelOrder{}.returns)), modelReturn{lines, modelPick(t, 3) > 0})
	case kind < 25:
		return modelAdjust(sku, modelPick(t, len(modelSKU{}.adjusted)), []int64{2, 12, -1, -7}[modelPick(t, 4)])
	case kind < 27:
		return modelSetRules(sku, modelPick(t, 7)/2, false)
	case kind < 28:
		return modelSetRules(sku, modelShut, true)
	case kind < 30:
		return modelDelete(sku)
	case kind < 31:
		return modelCreate(sku, modelDrawItem(t))
	}
	return modelLevelOf(sku)
}

func (a modelAnswer) String() string {
	switch {
	case a.state != "":
		return fmt.Sprintf("(%v; %s %v, returned %v, replayed: %t)", a.err, a.state, a.lines, a.returned, a.replayed)
	case a.levels != modelAnswer{}.levels:
		return fmt.Sprint(a.levels)
	}
	return fmt.Sprintf("(%v)", a.err)
}
