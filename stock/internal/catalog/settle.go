package catalog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/journal"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

const settlePoll = 100 * time.Millisecond

// Settle does the work of stock.Store.Settle, which describes it.
func (c *Catalog) Settle(ctx context.Context, sku string, grace time.Duration) (record.Level, error) {
	if err := settings.Duration("the grace period", &grace, 0); err != nil {
		return record.Level{}, fault.Invalid("%w", err)
	}
	name, set, err := c.finder.ForSKU(ctx, sku)
	if err != nil {
		return record.Level{}, err
	}

	if err := c.redefine(ctx, set, name, closeSale); err != nil {
		return record.Level{}, err
	}
	level, err := comeToRest(ctx, set, name)
	if err != nil {
		return level, err
	}
	switch err := journal.CheckDeadLetters(ctx, set, sku); {
	case errors.Is(err, fault.ErrDeadLetters):
		return level, err
	case err != nil || grace == 0:
		return level, fault.HalfDone(err)
	}
	work, err := set.ShardFor(name).Due(ctx)
	if err != nil {
		return record.Level{}, fault.HalfDone(err)
	}
	err = c.redefine(ctx, set, name, func(d *record.Definition) {
		if d.DeleteAt == 0 && d.Phase == record.PhaseClosed {
			d.DeleteAt = work.Now + grace.Milliseconds()
		}
	})
	return level, fault.HalfDone(err)
}

// comeToRest returns a closed SKU's level once it has no holds, and has stood
// still while the consumers caught up.
func comeToRest(ctx context.Context, set *shard.Set, sku string) (record.Level, error) {
	var delivered []shard.Snapshot
	for {
		snaps, err := set.Snapshots(ctx, sku)
		if err != nil {
			return record.Level{}, fault.HalfDone(err)
		}
		level := shard.SumLevels(snaps, 0)
		d := snaps[record.ShardOf(sku, set.Shards)].Shares[0].Definition
		switch {
		case !d.Exists():
			return record.Level{}, shard.UnknownSKU(sku)
		case d.Phase == record.PhaseOpen:
			return record.Level{}, fmt.Errorf("%w: the sale of SKU %q was opened again", fault.ErrConflict, record.Unescape(sku))
		case level.Held > 0:
			if !service.Sleep(ctx, settlePoll) {
				return record.Level{}, fault.HalfDone(fmt.Errorf("waiting for %d held units: %w", level.Held, fault.WhyEnded(ctx)))
			}
			continue
		case delivered != nil && sameLevels(delivered, snaps):
			return level, nil
		}

		err = transfer.Rebalance(ctx, set, sku)
		for i := 0; err == nil && i < set.Shards; i++ {
			err = journal.AwaitDelivery(ctx, set.All[i], "", snaps[i].Shard)
		}
		if err != nil {
			return record.Level{}, fault.HalfDone(err)
		}
		delivered = snaps
	}
}

func sameLevels(before, after []shard.Snapshot) bool {
	for i := range before {
		if before[i].Shares[0].Level() != after[i].Shares[0].Level() {
			return false
		}
	}
	return true
}
