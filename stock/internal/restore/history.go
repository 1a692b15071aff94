package restore

import (
	"fmt"
	"iter"
	"strings"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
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
	definition record.Definition // only on the owner
	level      record.Level      // the sum of its changes
	since      int64             // the position of its last deletion
	held       int64             // by the open holds
	bought     map[string]int64
}

type pastOrder struct {
	raw      string
	hold     *record.Order // while it is held
	forgetAt int64         // once it is not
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
func readHistories(set *shard.Set, records iter.Seq2[string, error], lost []*shard.Shard, now int64) (map[*shard.Shard]*history, error) {
	histories := map[*shard.Shard]*history{}
	for _, sh := range lost {
		histories[sh] = &history{skus: map[string]*skuHistory{}, orders: map[string]pastOrder{}, requests: map[string]pastRequest{}}
	}
	for raw, err := range records {
		e, err := parseRecord(raw, err)
		if err != nil {
			return nil, err
		}
		if e.Store != set.Identity {
			return nil, fmt.Errorf("%w: event %s is from another store than the one in Redis, %s", fault.ErrConflict, e.ID, set.ID)
		}
		sh := set.All[e.Shard]
		h := histories[sh]
		switch {
		case h == nil || e.Position == h.position:
		case e.Position < h.position:
			return nil, fault.Invalid("event %s is out of order; sort the records by Position", e.ID)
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
		for _, line := range order.hold.Lines {
			if sku := h.sku(record.Escape(line.SKU)); order.hold.Position > sku.since {
				sku.held += line.Units
			}
		}
	}
}

func parseRecord(raw string, readErr error) (record.Entry, error) {
	if readErr != nil {
		return record.Entry{}, fmt.Errorf("stock: reading the database's records: %w", readErr)
	}
	return record.ParseEntry(strings.Clone(raw)) // the caller may read its next row into the same buffer
}

func (h *history) play(sh *shard.Shard, e *record.Entry, now int64) {
	h.position = e.Position
	for _, change := range e.Changes {
		sku := h.sku(record.Escape(change.SKU))
		sku.level = sku.level.Plus(change.Level)
	}
	remember := func(key, value string) {
		if forgetAt := e.At.Add(sh.Config.Retention).UnixMilli(); forgetAt > now {
			h.requests[key] = pastRequest{value, forgetAt}
		}
	}

	switch e.Kind {
	case record.KindCreated, record.KindRules:
		h.sku(e.Subject).definition = e.Definition
	case record.KindAdjusted:
		remember(sh.Keys.Adjustment(e.Subject, record.Escape(e.RequestID)), record.Digits(h.sku(e.Subject).definition.Generation)+" "+record.Digits(e.Lines[0].Units))
	case record.KindDeleted:
		h.skus[e.Subject] = &skuHistory{since: e.Position, bought: map[string]int64{}}
	case record.KindRepaired:
	case record.KindReturned:
		remember(sh.Keys.Returned(e.Subject, record.Escape(e.RequestID)), record.Flag(e.Word == record.WordRestocked)+" "+e.RawLines)
		fallthrough
	default:
		h.playOrder(e, now)
	}
}

func (h *history) playOrder(e *record.Entry, now int64) {
	if e.Order.State == record.OrderHeld || e.Order.ForgetAt > now {
		order := pastOrder{raw: e.RawOrder, forgetAt: e.Order.ForgetAt}
		if e.Order.State == record.OrderHeld {
			order.hold = new(e.Order)
		}
		h.orders[e.Subject] = order
	} else {
		delete(h.orders, e.Subject)
	}
	buyer := record.BuyerOf(e.Subject)
	for i, line := range e.Lines {
		if e.Marks[i] == record.MarkCounted {
			bought := h.sku(record.Escape(line.SKU)).bought
			bought[buyer] += e.Counted() * line.Units
			if bought[buyer] <= 0 {
				delete(bought, buyer)
			}
		}
	}
}
