package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/input"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

// createAtOnce is how many SKUs are on their way together.
const createAtOnce = 1000

// Create does the work of stock.Store.Create, which describes it.
func (c *Catalog) Create(ctx context.Context, items ...record.Item) error {
	items, err := distinct(items)
	if err != nil || len(items) == 0 {
		return err
	}
	set, err := c.finder.Attach(ctx, true)
	if err != nil {
		return err
	}

	if len(items) > 1 { // the script finds a lone item's conflict
		items, err = uncreated(ctx, set, items)
		if err != nil {
			return err
		}
	}
	defer c.changed()
	changed := false
	for chunk := range slices.Chunk(items, createAtOnce) {
		created, err := c.create(ctx, set, chunk)
		changed = changed || created
		if err != nil && changed {
			return fault.HalfDone(err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// distinct checks the items, and drops exact repeats.
func distinct(items []record.Item) ([]record.Item, error) {
	if err := input.Batch(len(items)); err != nil {
		return nil, err
	}
	var unique []record.Item
	seen := make(map[string]string, len(items))
	for _, item := range items {
		if err := input.Item(item); err != nil {
			return nil, err
		}
		earlier, repeated := seen[item.SKU]
		if !repeated {
			seen[item.SKU] = item.Text()
			unique = append(unique, item)
		} else if earlier != item.Text() {
			return nil, fmt.Errorf("%w: SKU %q is given twice, with different contents", fault.ErrConflict, item.SKU)
		}
	}
	return unique, nil
}

// uncreated returns the items that Redis does not have, or the first conflict.
func uncreated(ctx context.Context, set *shard.Set, items []record.Item) ([]record.Item, error) {
	var missing []record.Item
	for chunk := range slices.Chunk(items, shard.SnapshotSKUs) {
		skus := make([]string, len(chunk))
		for i, item := range chunk {
			skus[i] = record.Escape(item.SKU)
		}
		owned, err := set.ReadOwners(ctx, skus)
		if err != nil {
			return nil, err
		}
		for i, item := range chunk {
			if err := conflict(owned[i].Definition, item); err != nil {
				return nil, err
			}
			if !owned[i].Exists() {
				missing = append(missing, item)
			}
		}
	}
	return missing, nil
}

func conflict(d record.Definition, item record.Item) error {
	switch {
	case d.Phase == record.PhaseDoomed:
		return fmt.Errorf("%w: SKU %q is half deleted; call Delete again", fault.ErrConflict, item.SKU)
	case d.Exists() && d.Item != item.Text():
		return fmt.Errorf("%w: SKU %q was created with other units or rules; use Adjust or SetRules", fault.ErrConflict, item.SKU)
	}
	return nil
}

// create stocks each item on its owner, and reports whether any was created, or may have been.
func (c *Catalog) create(ctx context.Context, set *shard.Set, items []record.Item) (changed bool, failed error) {
	if err := fault.Ended(ctx); err != nil {
		return false, err
	}
	calls := make([]shard.Call, len(items))
	for i, item := range items {
		sku := record.Escape(item.SKU)
		owner := set.ShardFor(sku)
		d := record.Definition{Version: 1, Phase: record.PhaseOpen, Rules: item.Rules(), Item: item.Text()}
		calls[i] = owner.Writes.Start(owner.SKUScript(shard.CreateScript, sku, "", record.Digits(item.Units), d.AfterGeneration()))
	}
	for i, item := range items {
		a, err := calls[i].Answer(ctx)
		c.supplier.Shortages.Restocked(item.SKU)
		changed = changed || a.Word == shard.AnswerDone || errors.Is(err, fault.ErrOutcomeUnknown)
		switch {
		case err != nil:
		case a.Word != shard.AnswerDone:
			err = conflict(a.Share.Definition, item)
		case a.Share.Version > 1: // a restore kept orders for it, whose units the owner owes
			sku := record.Escape(item.SKU)
			publishErr := transfer.Publish(ctx, set, sku, a.Share.Definition).Err
			err = cmp.Or(publishErr, transfer.Rebalance(ctx, set, sku))
		}
		failed = cmp.Or(failed, err)
	}
	return changed, failed
}
