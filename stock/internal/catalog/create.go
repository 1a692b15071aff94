package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/input"
	"github.com/shopcache/shopcache/stock/internal/loss"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

// createAtOnce is how many SKUs are on their way together.
const createAtOnce = 1000

// Creation says what becomes of an item whose SKU exists, or once did.
type Creation int

// Each is named after the method of stock.Store that describes it.
const (
	Create Creation = iota
	CreateAbsent
	Recreate
)

// Create stocks the items that are new.
func (c *Catalog) Create(ctx context.Context, how Creation, items ...record.Item) error {
	items, err := distinct(items)
	if err != nil || len(items) == 0 {
		return err
	}
	set, err := c.finder.Attach(ctx, true)
	if err != nil {
		return err
	}

	if len(items) > 1 { // the script finds a lone item's conflict
		items, err = c.uncreated(ctx, set, how, items)
		if err != nil {
			return err
		}
	}
	defer c.changed()
	changed := false
	for chunk := range slices.Chunk(items, createAtOnce) {
		created, err := c.create(ctx, set, how, chunk)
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

// uncreated returns the items that are to be created, or the first conflict. It includes those whose
// creation is within Retention and still in the journal, since the reply to that may have been lost and
// the script recalls the event. For the others, the reading itself is the witness of a loss.
func (c *Catalog) uncreated(ctx context.Context, set *shard.Set, how Creation, items []record.Item) ([]record.Item, error) {
	var missing []record.Item
	recent := time.Now().Add(-c.finder.Config.Retention).UnixMicro()
	delivered := make([]int64, set.Shards)
	_ = shard.InParallel(set.All, func(sh *shard.Shard) error {
		delivered[sh.Index], _ = loss.Delivered(ctx, sh, sh.Reads)
		return nil
	})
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
			if err := c.conflict(how, owned[i].Definition, item); err != nil {
				return nil, err
			}
			d := owned[i].Definition
			recallable := d.Generation > max(recent, delivered[set.ShardFor(skus[i]).Index])
			if d.Exists() && recallable || !d.Exists() && (how == Recreate || !deleted(d)) {
				missing = append(missing, item)
			}
		}
	}
	return missing, nil
}

func deleted(d record.Definition) bool {
	return d.Phase == record.PhaseDoomed || d.Phase == record.PhaseGone
}

// conflict compares an item with what its owner has.
func (c *Catalog) conflict(how Creation, d record.Definition, item record.Item) error {
	switch {
	case how == CreateAbsent:
	case how == Create && deleted(d) && d.Item != item.Text():
		return fmt.Errorf("%w: SKU %q was deleted; use Recreate to stock it again", fault.ErrConflict, item.SKU)
	case how == Create && deleted(d):
		c.toldOfDeleted.Do(func() {
			c.finder.Config.Logger.Info("Create leaves deleted SKUs alone; Recreate stocks them again", "first", record.Escape(item.SKU))
		})
	case how == Recreate && d.Phase == record.PhaseDoomed:
		return fmt.Errorf("%w: SKU %q is half deleted; call Delete again", fault.ErrConflict, item.SKU)
	case d.Exists() && d.Item != item.Text():
		return fmt.Errorf("%w: SKU %q was created with other units or rules; use Adjust or SetRules", fault.ErrConflict, item.SKU)
	}
	return nil
}

// create stocks each item on its owner, and reports whether any was created, or may have been.
func (c *Catalog) create(ctx context.Context, set *shard.Set, how Creation, items []record.Item) (changed bool, failed error) {
	if err := fault.Ended(ctx); err != nil {
		return false, err
	}
	calls := make([]shard.Call, len(items))
	for i, item := range items {
		sku := record.Escape(item.SKU)
		owner := set.ShardFor(sku)
		d := record.Definition{Version: 1, Phase: record.PhaseOpen, Rules: item.Rules(), Item: item.Text()}
		calls[i] = owner.Writes.Start(owner.SKUScript(shard.CreateScript, sku, "", record.Digits(item.Units), d.AfterGeneration(), record.Flag(how == Recreate)))
	}
	for i, item := range items {
		a, err := calls[i].Answer(ctx)
		c.supplier.Shortages.Restocked(item.SKU)
		changed = changed || a.Word == shard.AnswerDone || errors.Is(err, fault.ErrOutcomeUnknown)
		switch {
		case err != nil:
		case a.Word != shard.AnswerDone:
			err = c.conflict(how, a.Share.Definition, item)
		case a.Share.Version > 1: // a restore kept orders for it, whose units the owner owes
			sku := record.Escape(item.SKU)
			publishErr := transfer.Publish(ctx, set, sku, a.Share.Definition).Err
			err = cmp.Or(publishErr, transfer.Rebalance(ctx, set, sku))
		}
		failed = cmp.Or(failed, err)
	}
	return changed, failed
}
