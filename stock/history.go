package stock

import (
	"fmt"
	"iter"
	"strings"
)

// history is what a lost shard held, by the events that reached the database.
// It keeps only what still matters, so it grows with the shard and not with its past.
type history struct {
	position int64
	skus     map[string]*skuHistory
	orders   map[string]pastOrder
	requests map[string]pastRequest // by key
}

type skuHistory struct {
	definition definition // only on the origin
	level      Level      // the sum of its changes
	since      int64      // the position of its last deletion
	held       int64      // by the open holds
	bought     map[string]int64
}

type pastOrder struct {
	raw      string
	hold     *record // while it is held
	forgetAt int64   // once it is not
}

type pastRequest struct {
	value    string
	forgetAt int64
}

func (h *history) sku(name string) *skuHistory {
	if h.skus[name] == nil {
		h.skus[name] = &skuHistory{bought: map[string]int64{}}
	}
	return h.skus[name]
}

// readHistories plays the records of the lost shards, as of Redis time now.
func (at *site) readHistories(records iter.Seq2[string, error], lost []*shard, now int64) (map[*shard]*history, error) {
	histories := map[*shard]*history{}
	for _, sh := range lost {
		histories[sh] = &history{skus: map[string]*skuHistory{}, orders: map[string]pastOrder{}, requests: map[string]pastRequest{}}
	}
	for raw, err := range records {
		e, err := parseRecord(raw, err)
		if err != nil {
			return nil, err
		}
		if e.store != at.identity {
			return nil, fmt.Errorf("%w: event %s is from another store than the one in Redis, %s", ErrConflict, e.ID, at.id)
		}
		sh := at.all[e.Shard]
		switch h := histories[sh]; {
		case h == nil || e.Position == h.position:
		case e.Position < h.position:
			return nil, invalid("event %s is out of order; sort the records by Position", e.ID)
		default:
			h.play(sh, &e, now)
		}
	}
	for _, h := range histories {
		h.countHolds()
	}
	return histories, nil
}

// countHolds counts orders, and not changes: a hold that a failover forgot and a retry
// made again is in the database twice, but will end only once.
func (h *history) countHolds() {
	for _, order := range h.orders {
		if order.hold == nil {
			continue
		}
		for _, line := range order.hold.lines {
			if sku := h.sku(escape(line.SKU)); order.hold.position > sku.since {
				sku.held += line.Units
			}
		}
	}
}

func parseRecord(raw string, readErr error) (entry, error) {
	if readErr != nil {
		return entry{}, fmt.Errorf("stock: reading the database's records: %w", readErr)
	}
	return parseEntry(strings.Clone(raw)) // the caller may read its next row into the same buffer
}

func (h *history) play(sh *shard, e *entry, now int64) {
	h.position = e.Position
	for _, change := range e.Changes {
		sku := h.sku(escape(change.SKU))
		sku.level = sku.level.plus(change.Level)
	}
	remember := func(key, value string) {
		if forgetAt := e.At.Add(sh.store.cfg.Retention).UnixMilli(); forgetAt > now {
			h.requests[key] = pastRequest{value, forgetAt}
		}
	}

	switch e.Kind {
	case KindCreated, KindRules:
		h.sku(e.subject).definition = e.definition
	case KindAdjusted:
		remember(sh.keys.adjustment(e.subject, escape(e.RequestID)), digits(h.sku(e.subject).definition.generation)+" "+digits(e.Lines[0].Units))
	case KindDeleted:
		h.skus[e.subject] = &skuHistory{since: e.Position, bought: map[string]int64{}}
	case KindRepaired:
	case KindReturned:
		remember(sh.keys.returned(e.subject, escape(e.RequestID)), flag(e.word == wordRestocked)+" "+e.rawLines)
		fallthrough
	default:
		h.playOrder(e, now)
	}
}

func (h *history) playOrder(e *entry, now int64) {
	if e.order.state == orderHeld || e.order.forgetAt > now {
		order := pastOrder{raw: e.rawOrder, forgetAt: e.order.forgetAt}
		if e.order.state == orderHeld {
			order.hold = new(e.order)
		}
		h.orders[e.subject] = order
	} else {
		delete(h.orders, e.subject)
	}
	buyer := buyerOf(e.subject)
	for i, line := range e.Lines {
		if e.marks[i] == markCounted {
			bought := h.sku(escape(line.SKU)).bought
			if bought[buyer] += orderWords[e.word].counted * line.Units; bought[buyer] <= 0 {
				delete(bought, buyer)
			}
		}
	}
}
