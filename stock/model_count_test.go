package stock_test

import (
	"context"
	"fmt"
	"strconv"

	"pgregory.net/rapid"

	"github.com/shopcache/shopcache/stock"
)

// modelShelf is what a SKU remembers of counts and back-orders.
type modelShelf struct {
	counted [4]int64 // one more than the OnHand of each ID
	// The limit on back-orders lies between these, which differ after a change that was cut short.
	leastLimit, mostLimit int64
}

func modelDrawShelfCall(t *rapid.T) *modelCall {
	sku := modelPick(t, len(modelSKUs))
	if modelPick(t, 3) == 0 {
		return modelSetLimit(sku, []int64{0, 2, 7}[modelPick(t, 3)])
	}
	return modelCount(sku, modelPick(t, len(modelShelf{}.counted)), []int64{0, 1, 3, 14}[modelPick(t, 4)])
}

func modelCount(sku, id int, onHand int64) *modelCall {
	// A count whose last script comes late has read the shards earlier. What was confirmed
	// or returned in between comes after the count.
	soldWhenRead := map[int64]bool{}
	return &modelCall{
		name: fmt.Sprintf("Count(SKU %d, ID %d, %d)", sku, id, onHand),
		run: func(ctx context.Context, s *stock.Store) (a modelAnswer) {
			level, err := s.Count(ctx, stock.Count{ID: strconv.Itoa(id), SKU: modelSKUs[sku], OnHand: onHand})
			a.levels[sku], a.err = modelLevel{err == nil, level}, modelError(err)
			return a
		},
		whole: func(w modelWorld, _ bool) []modelOutcome { return w.count(sku, id, onHand, w.skus[sku].sold) },
		part: func(w modelWorld) (outcomes []modelOutcome) {
			soldWhenRead[w.skus[sku].sold] = true
			for sold := range soldWhenRead {
				outcomes = append(outcomes, w.count(sku, id, onHand, sold)...)
			}
			return outcomes
		},
	}
}

func (w modelWorld) count(sku, id int, onHand, sold int64) []modelOutcome {
	s := &w.skus[sku]
	switch {
	case !s.exists:
		return w.says(stock.ErrUnknownSKU)
	case s.counted[id] == 0:
		s.counted[id], s.stocked = onHand+1, onHand+sold
	case s.counted[id] != onHand+1:
		return w.says(stock.ErrConflict)
	}
	return w.level(sku)
}

func modelSetLimit(sku int, units int64) *modelCall {
	return &modelCall{
		name: fmt.Sprintf("SetBackorderLimit(SKU %d, %d)", sku, units),
		run: func(ctx context.Context, s *stock.Store) modelAnswer {
			return modelAnswer{err: modelError(s.SetBackorderLimit(ctx, modelSKUs[sku], units))}
		},
		whole: func(w modelWorld, _ bool) []modelOutcome {
			s := &w.skus[sku]
			if !s.exists {
				return w.says(stock.ErrUnknownSKU)
			}
			s.leastLimit, s.mostLimit = units, units
			return w.says(nil)
		},
		part: func(w modelWorld) []modelOutcome {
			if s := &w.skus[sku]; s.exists {
				s.leastLimit, s.mostLimit = min(s.leastLimit, units), max(s.mostLimit, units)
			}
			return w.says(nil)
		},
	}
}
