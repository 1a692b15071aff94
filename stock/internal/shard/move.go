package shard

import (
	"context"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

var moveScript = skuScript("sku_move")

// MoveScript prepares lua/sku_move.lua.
func (sh *Shard) MoveScript(sku string, args ...string) command.Command {
	return sh.Script(moveScript, append(sh.skuKeys(sku), sh.Keys.Moves(), sh.Keys.Transit()), append([]string{sku}, args...)...)
}

// InTransit returns the moves that the store has sent, and does not know to have arrived.
func (set *Set) InTransit(ctx context.Context) ([]record.Move, error) {
	var moves []record.Move
	for _, sh := range set.All {
		for from := "-"; ; {
			reply, err := sh.Reads.Do(ctx, Plain("ZRANGEBYLEX", sh.Keys.Transit(), from, "+", "LIMIT", "0", record.Digits(SnapshotSKUs)))
			if err != nil {
				return nil, fault.TookNothing(err)
			}
			page := Texts(reply)
			for _, raw := range page {
				move, err := record.ParseMove(raw)
				if err != nil {
					return nil, err
				}
				moves, from = append(moves, move), "("+raw
			}
			if len(page) < SnapshotSKUs {
				break
			}
		}
	}
	if _, err := set.Snapshots(ctx); err != nil { // a lost shard must not pass for an empty one
		return nil, err
	}
	return moves, nil
}
