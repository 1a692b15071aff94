package stock_test

import "github.com/shopcache/shopcache/stock"

// The model knows nothing of shards or transfers. A fault leaves open what a
// call did, so the test keeps every world that fits the answers so far.

var (
	modelSKUs   = [...]string{"a {x}", "b:*"}
	modelBuyers = [...]string{"ann", "bo:b", "{cy}", "di"}
	// A SKU is under one of these rules. The last one is not on sale.
	modelRules = [...]stock.Rules{{}, {PerBuyer: 3}, {PerBuyer: 6}, {Opens: modelFarFuture}}
)

const (
	modelOrders = 4 * len(modelBuyers)
	modelShut   = len(modelRules) - 1
)

// modelUnits has the units of each SKU.
type modelUnits [len(modelSKUs)]int64

type modelWorld struct {
	skus   [len(modelSKUs)]modelSKU
	orders [modelOrders]modelOrder // order i is that of buyer i % len(modelBuyers)
}

type modelSKU struct {
	exists bool
	doomed bool // half deleted: it does not exist, and cannot be created
	frozen bool // a Delete that was cut short may have taken it off sale
	item   modelItem
	// rules has several entries set after a change that was cut short.
	rules [len(modelRules)]bool

	stocked, held, sold int64
	bought              [len(modelBuyers)]int64
	adjusted            [4]int64 // the Delta of each ID
	modelShelf
}

type modelItem struct {
	units int64
	rules int
}

type modelOrder struct {
	state           stock.State // empty for an unknown order
	confirmed       bool
	brief, overdue  bool // the hold's deadline may have passed, or surely has
	lines, returned modelUnits
	// Whether each line's SKU is still the one ordered, and was under a limit.
	live, counted [len(modelSKUs)]bool
	returns       [3]modelReturn
	// The lines that an amended order was placed with, and those of each amendment's ID.
	first      modelUnits
	amendments [3]modelUnits
}

type modelReturn struct {
	lines   modelUnits
	restock bool
}

// modelAnswer is what a call returns.
type modelAnswer struct {
	err             error
	state           stock.State
	lines, returned modelUnits
	replayed        bool
	levels          [len(modelSKUs)]modelLevel
}

type modelLevel struct {
	exists bool
	stock.Level
}

// modelOutcome is one thing that a call may do.
type modelOutcome struct {
	world  modelWorld
	answer modelAnswer
}

func (s modelSKU) available() int64 { return s.stocked - s.held - s.sold }

func (w modelWorld) says(err error) []modelOutcome {
	return []modelOutcome{{w, modelAnswer{err: err}}}
}

func (w modelWorld) shows(order int, replayed bool, err error) []modelOutcome {
	o := w.orders[order]
	return []modelOutcome{{w, modelAnswer{err: err, state: o.state, lines: o.lines, returned: o.returned, replayed: replayed}}}
}

func (w modelWorld) level(skus ...int) []modelOutcome {
	var answer modelAnswer
	for _, i := range skus {
		if s := w.skus[i]; s.exists {
			answer.levels[i] = modelLevel{true, stock.Level{Available: s.available(), Held: s.held, Sold: s.sold}}
		}
	}
	return []modelOutcome{{w, answer}}
}

func (w modelWorld) create(sku int, item modelItem) []modelOutcome {
	s := &w.skus[sku]
	if s.doomed || s.exists && s.item != item {
		return w.says(stock.ErrConflict)
	}
	if !s.exists {
		*s = modelSKU{exists: true, item: item, stocked: item.units}
		s.rules[item.rules] = true
	}
	return w.says(nil)
}

// With stale, a shortage that is just over may still refuse the call.
func (w modelWorld) adjust(sku, id int, delta int64, stale bool) (outcomes []modelOutcome) {
	s := &w.skus[sku]
	switch {
	case !s.exists:
		return w.says(stock.ErrUnknownSKU)
	case s.adjusted[id] == delta:
		return w.says(nil)
	case s.adjusted[id] != 0:
		return w.says(stock.ErrConflict)
	case delta < 0 && s.available() < -delta:
		return w.says(stock.ErrInsufficient)
	case stale:
		outcomes = w.says(stock.ErrInsufficient)
	}
	s.adjusted[id], s.stocked = delta, s.stocked+delta
	return append(outcomes, w.says(nil)...)
}

func (w modelWorld) setRules(sku, rules int) []modelOutcome {
	s := &w.skus[sku]
	if !s.exists {
		return w.says(stock.ErrUnknownSKU)
	}
	s.rules, s.frozen = [len(modelRules)]bool{}, false
	s.rules[rules] = true
	return w.says(nil)
}

func (w modelWorld) setRulesInPart(sku, rules int) []modelOutcome {
	w.skus[sku].rules[rules] = w.skus[sku].exists
	return w.says(nil)
}

func (w modelWorld) delete(sku int) []modelOutcome {
	if s := &w.skus[sku]; s.held > 0 {
		s.frozen = false
		return w.says(stock.ErrHeld)
	}
	return w.without(sku, false).says(nil)
}

func (w modelWorld) deleteInPart(sku int) (outcomes []modelOutcome) {
	s := &w.skus[sku]
	if s.held == 0 {
		outcomes = append(w.without(sku, s.exists).says(nil), w.without(sku, false).says(nil)...)
	}
	s.frozen = s.exists
	return append(outcomes, w.says(nil)...)
}

func (w modelWorld) without(sku int, doomed bool) modelWorld {
	w.skus[sku] = modelSKU{doomed: doomed}
	for i := range w.orders {
		w.orders[i].live[sku], w.orders[i].counted[sku] = false, false
	}
	return w
}
