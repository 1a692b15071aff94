package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/input"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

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

	var fresh []record.Item
	for chunk := range slices.Chunk(items, shard.SnapshotSKUs) {
		missing, err := uncreated(ctx, set, chunk)
		if err != nil {
			return err
		}
		fresh = append(fresh, missing...)
	}
	defer c.changed()
	return shard.ChangeAll(fresh, func(item record.Item) (bool, error) { return c.create(ctx, set, item) })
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
// It reads every shard, so nothing is stocked while one is lost.
func uncreated(ctx context.Context, set *shard.Set, items []record.Item) ([]record.Item, error) {
	skus := make([]string, len(items))
	for i, item := range items {
		skus[i] = record.Escape(item.SKU)
	}
	snaps, err := set.ReplicatedSnapshots(ctx, skus...)
	if err != nil {
		return nil, err
	}
	var missing []record.Item
	for i, item := range items {
		owner := set.ShardFor(skus[i])
		d := snaps[owner.Index].Shares[i].Definition
		if err := conflict(d, item); err != nil {
			return nil, err
		}
		if !d.Exists() {
			missing = append(missing, item)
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

func (c *Catalog) create(ctx context.Context, set *shard.Set, item record.Item) (bool, error) {
	sku := record.Escape(item.SKU)
	owner := set.ShardFor(sku)
	d := record.Definition{Version: 1, Phase: record.PhaseOpen, Rules: item.Rules(), Item: item.Text()}
	a, err := owner.Writes.Ask(ctx, owner.SKUScript(shard.CreateScript, sku, "", record.Digits(item.Units), d.AfterGeneration()))
	c.supplier.Shortages.Restocked(item.SKU)
	if err != nil {
		return false, err
	}
	if a.Word != shard.AnswerDone {
		return false, conflict(a.Share.Definition, item)
	}
	transfer.Spread(ctx, owner, sku, a.Share.Definition, a.Share.Available)
	if a.Share.Version > d.Version { // it had orders already, whose units the owner owes
		return true, transfer.Rebalance(ctx, set, sku)
	}
	return true, nil
}
