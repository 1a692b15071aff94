package catalog

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/input"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Level does the work of stock.Store.Level, which describes it.
func (c *Catalog) Level(ctx context.Context, sku string) (record.Level, error) {
	levels, err := c.Levels(ctx, []string{sku})
	level, exists := levels[sku]
	if err == nil && !exists {
		err = shard.UnknownSKU(record.Escape(sku))
	}
	return level, err
}

// Levels does the work of stock.Store.Levels, which describes it.
func (c *Catalog) Levels(ctx context.Context, skus []string) (map[string]record.Level, error) {
	if err := input.SKUs(skus); err != nil {
		return nil, err
	}
	levels := make(map[string]record.Level, len(skus))
	set, err := c.finder.Attach(ctx, false)
	if errors.Is(err, shard.ErrNoStore) {
		return levels, nil
	}
	if err != nil {
		return nil, err
	}
	enter := func(sku string, level record.Level, _ record.Definition) { levels[sku] = level }
	for chunk := range slices.Chunk(skus, shard.SnapshotSKUs) {
		if err := set.ReadLevels(ctx, chunk, enter); err != nil {
			return nil, err
		}
	}
	return levels, nil
}

// SKUs does the work of stock.Store.SKUs, which describes it.
func (c *Catalog) SKUs(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if c.finder.Service.Closing.Err() != nil {
			yield("", fault.ErrClosed)
			return
		}
		set, err := c.finder.Attach(ctx, false)
		if err == nil {
			err = set.EachSKU(ctx, func(sku string) error {
				if c.finder.Service.Closing.Err() != nil {
					return fault.ErrClosed
				}
				if !yield(sku, nil) {
					return fault.ErrStopped
				}
				return nil
			})
		}
		if err != nil && !errors.Is(err, shard.ErrNoStore) && !errors.Is(err, fault.ErrStopped) {
			yield("", err)
		}
	}
}
