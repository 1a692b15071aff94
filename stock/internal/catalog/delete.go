package catalog

import (
	"context"
	"errors"
	"slices"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

// Delete does the work of stock.Store.Delete, which describes it.
func (c *Catalog) Delete(ctx context.Context, sku string) error {
	name, set, err := c.finder.ForSKU(ctx, sku)
	if err == nil {
		err = c.delete(ctx, set, name, func(record.Definition) bool { return true })
	}
	if errors.Is(err, fault.ErrUnknownSKU) {
		return nil
	}
	return err
}

// delete removes a SKU if its definition is still wanted gone.
//
// No script sees all shards, so the SKU is first frozen everywhere. If no shard
// has a hold once it is frozen, none can get one, and the owner may doom it.
// The owner goes last, so that a repeat finds what is left to do.
func (c *Catalog) delete(ctx context.Context, set *shard.Set, sku string, wanted func(record.Definition) bool) error {
	owner := set.ShardFor(sku)
	defer c.supplier.Shortages.Restocked(record.Unescape(sku))
	for attempt := range maxRedefinitions {
		v := transfer.Inspect(ctx, set, sku)
		if v.Err != nil && attempt > 0 {
			return fault.HalfDone(v.Err) // the attempt before may have doomed it
		}
		if v.Err != nil {
			return v.Err
		}
		d := v.On(owner).Definition
		if d.Phase == record.PhaseDoomed {
			return fault.HalfDone(remove(ctx, set, sku, d))
		}
		if d.Phase == record.PhaseGone {
			return fault.HalfDone(recallRemoval(ctx, set, v, d))
		}
		if !d.Present() || !wanted(d) {
			return nil
		}
		if d.Phase != record.PhaseFrozen && v.Held() {
			// An earlier Delete may have thawed only the owner before it was cut short.
			if slices.ContainsFunc(v.Balances, func(b *transfer.Balance) bool { return b.Phase == record.PhaseFrozen }) {
				if err := transfer.Publish(ctx, set, sku, d).Err; err != nil {
					return fault.HalfDone(err)
				}
			}
			return &fault.Refusal{Reason: fault.ErrHeld, SKU: record.Unescape(sku)}
		}
		if err := doom(ctx, set, sku, d); err != nil {
			return err
		}
	}
	return errRivals
}

// doom freezes a SKU, and then dooms it or, if it has holds, thaws it. It returns
// nil without doing either if a rival changed the definition.
func doom(ctx context.Context, set *shard.Set, sku string, before record.Definition) error {
	owner := set.ShardFor(sku)
	frozen := before
	frozen.Phase = record.PhaseFrozen
	if before.Phase != record.PhaseFrozen { // or two Deletes would keep overtaking each other
		next, done, err := define(ctx, owner, sku, before, frozen)
		if err != nil || !done {
			return err
		}
		frozen = next
	}
	v := transfer.Publish(ctx, set, sku, frozen)
	if v.Err != nil {
		return fault.HalfDone(v.Err)
	}

	next := frozen
	switch {
	case !v.Held():
		next.Phase = record.PhaseDoomed
	case before.Phase == record.PhaseClosed:
		next.Phase = record.PhaseClosed
	default:
		next.Phase = record.PhaseOpen
	}
	next, done, err := define(ctx, owner, sku, frozen, next)
	if err != nil || !done || next.Phase == record.PhaseDoomed {
		return fault.HalfDone(err)
	}
	if err := transfer.Publish(ctx, set, sku, next).Err; err != nil {
		return fault.HalfDone(err)
	}
	return &fault.Refusal{Reason: fault.ErrHeld, SKU: record.Unescape(sku)}
}

func remove(ctx context.Context, set *shard.Set, sku string, d record.Definition) error {
	d.Phase = record.PhaseGone
	owner := set.ShardFor(sku)
	remove := func(sh *shard.Shard) error { return removeShare(ctx, sh, sku, d) }
	others := slices.Delete(slices.Clone(set.All), owner.Index, owner.Index+1)
	if err := shard.InParallel(others, remove); err != nil {
		return err
	}
	return remove(owner)
}

func removeShare(ctx context.Context, sh *shard.Shard, sku string, gone record.Definition) error {
	keep := record.Millis(sh.Config.Retention)
	if sh == sh.Set.ShardFor(sku) {
		keep = ""
	}
	_, err := sh.Writes.Ask(ctx, sh.SKUScript(shard.RemoveScript, sku, "", gone.String(), keep))
	return err
}

// recallRemoval repeats an earlier Delete's last step on the shards that still tell of it.
// That changes nothing, but this instance can then hand the deletion back.
func recallRemoval(ctx context.Context, set *shard.Set, v *transfer.View, gone record.Definition) error {
	return shard.InParallel(set.All, func(sh *shard.Shard) error {
		if b := v.On(sh); b.Phase != record.PhaseGone || b.Generation != gone.Generation {
			return nil
		}
		return removeShare(ctx, sh, v.SKU, gone)
	})
}

// DeleteDue deletes a SKU if Settle has set it a time that has come by now, which
// is Redis's time. A rival may have opened the sale again since the SKU was listed.
func (c *Catalog) DeleteDue(ctx context.Context, set *shard.Set, sku string, now int64) error {
	return c.delete(ctx, set, sku, func(d record.Definition) bool { return d.DeleteAt != 0 && d.DeleteAt <= now })
}
