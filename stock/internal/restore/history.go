package restore

import (
	"cmp"

	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// history is what a lost shard held, by the events that outlived it.
// It keeps only what still matters, so it grows with the shard and not with its past.
type history struct {
	position int64
	skus     map[string]*skuHistory
	orders   map[string]pastOrder
	requests map[string]pastRequest // by key
	moves    map[string]pastMove    // by field
	leftOut  []int64                // the positions of the events that are not played
	late     *lateEvents
	sales    []string // the lines of new events, which carry out verdicts and late calls
}

type skuHistory struct {
	definition record.Definition // only on the owner, unless listed
	defined    string            // the record that it came from
	buried     record.Definition // in its place, once the SKU is deleted
	level      record.Level      // the sum of its changes
	since      int64             // the position of its last deletion
	held       int64             // by the open holds
	bought     map[string]int64
	listed     bool // it was read from a closed shard, which still has the share
}

type pastOrder struct {
	raw      string
	hold     *record.Order // while it is held
	forgetAt int64         // once it is not
}

type pastRequest struct {
	text     string
	sku      *skuHistory // of an Adjust or a Count
	forgetAt int64
}

// value is what the shard remembers of the request: see lua/sku.lua. The generation is read
// last, since a request that was handed back late can precede the Create that stands.
func (r pastRequest) value() string {
	if r.sku == nil {
		return r.text
	}
	return record.Digits(r.sku.definition.Generation) + " " + r.text
}

func (h *history) sku(name string) *skuHistory {
	if h.skus[name] == nil {
		h.skus[name] = &skuHistory{bought: map[string]int64{}}
	}
	return h.skus[name]
}

func (s *skuHistory) define(e *record.Entry) { s.definition, s.defined = e.Definition, e.Record }

// isEmptiedBy reports whether a deletion takes just what has been played. s may be nil.
func (s *skuHistory) isEmptiedBy(e *record.Entry) bool {
	var left record.Level
	if s != nil {
		left = s.level
	}
	for _, change := range e.Changes {
		left = left.Plus(change.Level)
	}
	return left == record.Level{}
}

func newHistory() *history {
	return &history{skus: map[string]*skuHistory{}, orders: map[string]pastOrder{}, requests: map[string]pastRequest{}, moves: map[string]pastMove{}}
}

// generations has the generation of each SKU that was created and not deleted.
type generations map[string]int64

// replacedBy reports whether an event creates a SKU that was never deleted. That follows
// a Reopen which accepted the loss of the SKU, and the earlier one's units are then void.
func (g generations) replacedBy(e *record.Entry) bool {
	earlier := g[e.Subject]
	switch e.Kind {
	case record.KindDeleted:
		delete(g, e.Subject)
	case record.KindCreated:
		g[e.Subject] = e.Definition.Generation
		return earlier != 0 && earlier < e.Definition.Generation
	}
	return false
}

// forget ends a SKU's generation at a position.
func (h *history) forget(sku string, position int64) {
	h.skus[sku] = &skuHistory{since: position, bought: map[string]int64{}}
}

// bury is forget for a SKU that was deleted. Its owner goes on knowing of that.
func (h *history) bury(sku string, position int64) {
	last := h.sku(sku)
	h.forget(sku, position)
	h.skus[sku].defined, h.skus[sku].buried = last.defined, cmp.Or(last.definition, last.buried)
}

// countHolds counts orders, and not changes: a hold that a failover forgot and a retry
// made again is in the database twice, but will end only once.
func (h *history) countHolds() {
	for _, sku := range h.skus {
		sku.held = 0
	}
	for _, order := range h.orders {
		if order.hold == nil {
			continue
		}
		for _, line := range order.hold.Lines {
			if sku := h.sku(record.Escape(line.SKU)); order.hold.Position > sku.since {
				sku.held += line.Units
			}
		}
	}
}

func (h *history) play(e *record.Entry, now int64) {
	h.position = e.Position
	for _, change := range e.Changes {
		sku := h.sku(record.Escape(change.SKU))
		sku.level = sku.level.Plus(change.Level)
	}
	switch e.Kind {
	case record.KindCreated, record.KindRules, record.KindCounted:
		h.sku(e.Subject).define(e)
	case record.KindDeleted:
		h.bury(e.Subject, e.Position)
	case record.KindSent, record.KindReceived, record.KindDelivered:
		h.keepMove(e)
	case record.KindAdjusted, record.KindRepaired:
	default:
		h.playOrder(e, now)
	}
}

// rememberRequest keeps the ID of a request that may still be sent again.
func (h *history) rememberRequest(sh *shard.Shard, e *record.Entry, now int64) {
	forgetAt := e.At.Add(sh.Config.Retention).UnixMilli()
	if e.RequestID == "" || forgetAt <= now {
		return
	}
	id := record.Escape(e.RequestID)
	ofSKU := func() pastRequest {
		return pastRequest{record.Digits(e.Lines[0].Units) + " " + record.Digits(e.Position), h.sku(e.Subject), forgetAt}
	}
	switch e.Kind {
	case record.KindAdjusted:
		h.requests[sh.Keys.Adjustment(e.Subject, id)] = ofSKU()
	case record.KindCounted:
		h.requests[sh.Keys.Count(e.Subject, id)] = ofSKU()
	case record.KindReturned:
		h.requests[sh.Keys.Returned(e.Subject, id)] = pastRequest{text: e.ReturnRequest(), forgetAt: forgetAt}
	}
}

// TakesBack reports whether an event undoes all or part of a sale.
func TakesBack(e *record.Entry) bool {
	return e.Kind == record.KindReturned || e.Word == record.WordUndone
}

// assumeSale makes up for a sale that is missing before the event that takes it back. The
// instance that sold may have died with Redis, while the one that took it back lived to
// hand that back. Played alone, that event would put units on sale that never left.
// The sale of a revived order is never missing, since the order came from the database.
func (h *history) assumeSale(e *record.Entry) {
	before, known := h.orders[e.Subject]
	if !TakesBack(e) || e.Order.Revived || known && before.hold == nil {
		return
	}
	for _, line := range e.Order.Lines {
		if sku := h.sku(record.Escape(line.SKU)); e.Order.Position > sku.since {
			sku.level = sku.level.Plus(record.Level{Available: -line.Units, Sold: line.Units})
		}
	}
}

func (h *history) keepOrder(e *record.Entry) {
	order := pastOrder{raw: e.RawOrder, forgetAt: e.Order.ForgetAt}
	if e.Order.State == record.OrderHeld {
		order.hold = new(e.Order)
	}
	h.orders[e.Subject] = order
}

func (h *history) playOrder(e *record.Entry, now int64) {
	if e.Order.State == record.OrderHeld || e.Order.ForgetAt > now {
		h.assumeSale(e)
		h.keepOrder(e)
	} else {
		delete(h.orders, e.Subject)
	}
	buyer := record.BuyerOf(e.Subject)
	for _, line := range e.Counts() {
		bought := h.sku(record.Escape(line.SKU)).bought
		bought[buyer] += line.Units
		if bought[buyer] <= 0 {
			delete(bought, buyer)
		}
	}
}
