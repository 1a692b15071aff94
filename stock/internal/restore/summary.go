package restore

import (
	"maps"

	"github.com/shopcache/shopcache/stock/internal/record"
)

// Summary is what a shard's events up to a position come to. A restore that starts
// from it ends as one that plays those events.
type Summary struct {
	Position int64
	SKUs     map[string]SKUSummary // by escaped name
	// Orders has the last event of each order that is held, or not yet forgotten.
	Orders []record.Entry
	// Moves has every step of every move. Like Orders, it is for the caller to keep.
	Moves []record.Entry
}

// SKUSummary is a SKU's part of a Summary.
type SKUSummary struct {
	Defined string // the record that last defined it, on its owner; before Since, if it is deleted
	Level   record.Level
	Since   int64            // the position of its last deletion
	Bought  map[string]int64 // by escaped buyer
}

// Fold moves summaries on by the next events, which are sorted by position. Every shard
// needs one, but it may be partial: the SKUs that the events name, their buyers' counts of
// those, and the orders for which [TakesBack] holds. Orders is left as it is, for the
// caller to keep. A count that has fallen to zero is removed.
func Fold(summaries map[int]*Summary, events []record.Entry) error {
	histories := map[int]*history{}
	for i := range summaries {
		histories[i] = newHistory()
	}
	alive, err := resume(histories, summaries)
	if err != nil {
		return err
	}
	for i := range events {
		e := &events[i]
		if alive.replacedBy(e) {
			for _, h := range histories {
				h.forget(e.Subject, e.Position)
			}
		}
		histories[e.Shard].play(e, 0)
	}
	for i, h := range histories {
		summaries[i].Position = h.position
		for name, sku := range h.skus {
			summaries[i].SKUs[name] = SKUSummary{Defined: sku.defined, Level: sku.level, Since: sku.since, Bought: sku.bought}
		}
	}
	return nil
}

// resume starts the histories from their summaries, and returns the SKUs that exist by then.
func resume(histories map[int]*history, summaries map[int]*Summary) (generations, error) {
	alive := generations{}
	for i, s := range summaries {
		h := histories[i]
		if h == nil {
			h = newHistory() // a survivor's, which only tells of its SKUs
		}
		h.position = s.Position
		for name, summary := range s.SKUs {
			sku := h.sku(name)
			sku.level, sku.since = summary.Level, summary.Since
			maps.Copy(sku.bought, summary.Bought)
			if summary.Defined == "" {
				continue
			}
			e, err := record.ParseEntry(summary.Defined)
			if err != nil {
				return nil, err
			}
			if e.Position < sku.since {
				sku.defined, sku.buried = e.Record, e.Definition
				continue
			}
			sku.define(&e)
			alive[name] = e.Definition.Generation
		}
		for j := range s.Moves {
			h.keepMove(&s.Moves[j])
		}
		for j := range s.Orders {
			h.keepOrder(&s.Orders[j])
		}
	}
	return alive, nil
}
