package journal

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

// Fix is a correction to one share, as it was found.
type Fix struct {
	shard                      int
	generation, epoch, repairs int64
	change                     record.Level
	stocked                    int64
}

// Repair does the work of stock.Store.Repair, which describes it.
func (j *Journal) Repair(ctx context.Context, difference Difference) error {
	if len(difference.DeadLetters) > 0 {
		return fmt.Errorf("%w: SKU %q has %d", fault.ErrDeadLetters, difference.SKU, len(difference.DeadLetters))
	}
	sku, set, err := j.finder.ForSKU(ctx, difference.SKU)
	if err != nil {
		return err
	}
	if len(difference.Fixes) == 0 || difference.Fixes[len(difference.Fixes)-1].shard >= set.Shards {
		return fault.Invalid("the Difference is not from this store's Reconcile")
	}
	if err := transfer.Everywhere(ctx, set, sku); err != nil {
		return err
	}

	defer j.repaired(difference.SKU)
	// Units are taken before any are given, so that none are on sale twice in between.
	fixes := slices.SortedFunc(slices.Values(difference.Fixes), func(a, b Fix) int { return cmp.Compare(a.change.Available, b.change.Available) })
	for i, f := range fixes {
		sh := set.All[f.shard]
		a, err := sh.Writes.Ask(ctx, sh.SKUScript(shard.RepairScript, sku, "", record.Digits(f.generation), record.Digits(f.epoch), record.Digits(f.repairs),
			record.Digits(f.change.Available), record.Digits(f.change.Held), record.Digits(f.change.Sold), record.Digits(f.stocked)))
		if err != nil && i > 0 {
			return fault.HalfDone(err)
		}
		if err != nil {
			return err
		}
		if a.Word != shard.AnswerDone && a.Word != shard.AnswerRepeat {
			return fmt.Errorf("%w: SKU %q was deleted or restored since; reconcile again", fault.ErrConflict, difference.SKU)
		}
	}
	return fault.HalfDone(transfer.Rebalance(ctx, set, sku))
}
