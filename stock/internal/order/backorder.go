package order

import (
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// again returns the order's next attempt, with what has been fetched for it.
func (p *placement) again(notes []shard.Note, passes []record.Pass) *shard.OrderCall {
	call := &shard.OrderCall{Key: p.call.Key, Shape: p.call.Shape, Lines: p.call.Lines, Notes: notes, Passes: passes}
	call.Shape.Text += record.BackorderWord(backordered(call))
	if len(passes) > 0 {
		call.Shape.Alone = call.Key
	}
	return call
}

// backordered returns the units that an attempt takes below zero, in the order of its lines.
func backordered(call *shard.OrderCall) (lines []record.Line) {
	for _, line := range call.Lines {
		for _, pass := range call.Passes {
			if pass.SKU == line.SKU && pass.Backordered > 0 {
				lines = append(lines, record.Line{SKU: line.SKU, Units: pass.Backordered})
			}
		}
	}
	return lines
}
