package stock_test

import "github.com/shopcache/shopcache/stock"

// place is Deduct or Reserve of an order that is to get the state, lines and
// brevity of wanted. With stale, a shortage that is just over may still refuse it.
func (w modelWorld) place(order int, wanted modelOrder, stale bool) (outcomes []modelOutcome) {
	if o := w.orders[order]; o.state != "" {
		marker := o.lines == modelUnits{}
		if !marker && o.lines != wanted.lines && o.first != wanted.lines || o.state == stock.Held && wanted.state == stock.Sold {
			return w.says(stock.ErrConflict)
		}
		return w.shows(order, true, o.ended())
	}

	doomed := false
	for i, s := range w.skus {
		switch {
		case wanted.lines[i] == 0:
		case s.doomed:
			doomed = true
		case !s.exists:
			return w.says(stock.ErrUnknownSKU)
		case s.frozen:
			outcomes = w.says(stock.ErrNotOnSale)
		}
	}
	if doomed {
		return append(w.says(stock.ErrUnknownSKU), w.says(stock.ErrNotOnSale)...)
	}
	for _, first := range w.skus[0].binding(wanted.lines[0]) {
		for _, second := range w.skus[1].binding(wanted.lines[1]) {
			outcomes = append(outcomes, w.placeUnder([...]int{first, second}, order, wanted, stale)...)
		}
	}
	return outcomes
}

// binding lists the rules that a line may meet.
func (s modelSKU) binding(units int64) (rules []int) {
	if units == 0 {
		return []int{0}
	}
	for i, possible := range s.rules {
		if possible {
			rules = append(rules, i)
		}
	}
	return rules
}

func (w modelWorld) placeUnder(rules [len(modelSKUs)]int, order int, o modelOrder, stale bool) (outcomes []modelOutcome) {
	var shut, over, short bool
	buyer, after := order%len(modelBuyers), w
	for i, units := range o.lines {
		s, limit := &after.skus[i], modelRules[rules[i]].PerBuyer
		o.live[i], o.counted[i] = units > 0, limit > 0
		if o.counted[i] {
			s.bought[buyer] += units
		}
		*s.column(o.state) += units
		shut, over, short = shut || rules[i] == modelShut, over || limit > 0 && s.bought[buyer] > limit, short || units > 0 && s.available() < -s.mostLimit
		stale = stale || units > 0 && s.available() < -s.leastLimit
	}
	switch {
	case shut:
		return w.says(stock.ErrNotOnSale)
	case over:
		return w.says(stock.ErrBuyerLimit)
	case short:
		return w.says(stock.ErrInsufficient)
	case stale:
		outcomes = w.says(stock.ErrInsufficient)
	}
	after.orders[order] = o
	return append(outcomes, after.shows(order, false, nil)...)
}

func (s *modelSKU) column(state stock.State) *int64 {
	if state == stock.Held {
		return &s.held
	}
	return &s.sold
}

// unknown reports whether the order was never accepted. Cancel may have left its marker.
func (o modelOrder) unknown() bool { return o.lines == modelUnits{} }

func (o modelOrder) ended() error {
	return map[stock.State]error{stock.Cancelled: stock.ErrCancelled, stock.Expired: stock.ErrExpired}[o.state]
}

// giveBack returns the buyer's allowance for some of an order's units, and with restock the units too.
func (w *modelWorld) giveBack(order, sku int, units int64, restock bool) {
	o, s := w.orders[order], &w.skus[sku]
	if o.live[sku] && restock {
		*s.column(o.state) -= units
	}
	if o.counted[sku] {
		s.bought[order%len(modelBuyers)] -= units
	}
}

func (w modelWorld) end(order int, state stock.State) modelWorld {
	o := &w.orders[order]
	for i, units := range o.lines {
		w.giveBack(order, i, units-o.returned[i], true)
	}
	o.state, o.brief, o.overdue = state, false, false
	return w
}

// touch is what every call on an order does first, sweep or no sweep.
func (w modelWorld) touch(order int) modelWorld {
	if w.orders[order].overdue {
		return w.end(order, stock.Expired)
	}
	return w
}

func (w modelWorld) confirm(order int) []modelOutcome {
	o := &w.orders[order]
	switch {
	case o.unknown():
		return w.says(stock.ErrUnknownOrder)
	case o.state == stock.Held:
		for i, units := range o.lines {
			w.skus[i].held -= units
			w.skus[i].sold += units
		}
		o.state, o.confirmed, o.brief = stock.Sold, true, false
		return w.shows(order, false, nil)
	}
	return w.shows(order, o.state == stock.Sold, o.ended())
}

func (w modelWorld) cancel(order int) []modelOutcome {
	switch o := w.orders[order]; {
	case o.unknown():
		return w.end(order, stock.Cancelled).says(stock.ErrUnknownOrder)
	case o.confirmed:
		return w.shows(order, false, stock.ErrConfirmed)
	case o.state == stock.Expired:
		return w.shows(order, false, stock.ErrExpired)
	case o.state == stock.Cancelled:
		return w.shows(order, true, nil)
	}
	return w.end(order, stock.Cancelled).shows(order, false, nil)
}

func (w modelWorld) extend(order int) []modelOutcome {
	o := &w.orders[order]
	switch {
	case o.unknown():
		return w.says(stock.ErrUnknownOrder)
	case o.state == stock.Sold:
		return w.shows(order, false, stock.ErrConfirmed)
	}
	o.brief = false
	return w.shows(order, false, o.ended())
}

func (w modelWorld) lookup(order int) []modelOutcome {
	if w.orders[order].unknown() {
		return w.says(stock.ErrUnknownOrder)
	}
	return w.shows(order, false, nil)
}

func (w modelWorld) takeBack(order, id int, request modelReturn) []modelOutcome {
	o := &w.orders[order]
	switch {
	case o.unknown():
		return w.says(stock.ErrUnknownOrder)
	case o.returns[id] == request:
		return w.shows(order, true, nil)
	case o.returns[id] != modelReturn{}:
		return w.says(stock.ErrConflict)
	case o.state == stock.Held:
		return w.shows(order, false, stock.ErrHeld)
	case o.state != stock.Sold:
		return w.shows(order, false, o.ended())
	}
	for i, units := range request.lines {
		if units > o.lines[i]-o.returned[i] {
			return w.says(stock.ErrReturnLimit)
		}
	}
	for i, units := range request.lines {
		w.giveBack(order, i, units, request.restock)
		o.returned[i] += units
	}
	o.returns[id] = request
	return w.shows(order, false, nil)
}
