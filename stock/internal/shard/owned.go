package shard

import (
	"context"
	"errors"
	"slices"

	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

var ownedScript = script("owned")

// Owned is a SKU as its owner shard has it.
type Owned struct {
	record.Share
	// Alone is set if no other shard has any of its units, so that the share's level is the SKU's.
	Alone bool
}

// ReadOwners reads up to SnapshotSKUs SKUs, with one call to each shard that owns any.
// It returns once the replicas have what it read, so the answer holds after a failover.
func (set *Set) ReadOwners(ctx context.Context, skus []string) ([]Owned, error) {
	owned, err := set.readOwners(ctx, set.All[0].Writes, skus)
	if errors.Is(err, roll.ErrForgotten) { // this very read found a loss, and the next shows what it left
		return set.readOwners(ctx, set.All[0].Writes, skus)
	}
	return owned, err
}

func (set *Set) readOwners(ctx context.Context, lane Lane, skus []string) ([]Owned, error) {
	if err := fault.Ended(ctx); err != nil {
		return nil, err
	}
	places := map[*Shard][]int{}
	for i, sku := range skus {
		owner := set.ShardFor(sku)
		places[owner] = append(places[owner], i)
	}
	calls := map[*Shard]Call{}
	for sh, indexes := range places {
		keys := make([]string, 1+2*len(indexes))
		keys[0] = sh.Keys.State
		for i, index := range indexes {
			keys[1+i] = sh.Keys.Share(skus[index])
			keys[1+len(indexes)+i] = sh.Keys.Transfers(skus[index])
		}
		calls[sh] = lane.Start(ownedScript.Call(keys))
	}

	owned := make([]Owned, len(skus))
	for sh, indexes := range places {
		reply, err := calls[sh].wait(ctx)
		if err != nil {
			return nil, fault.TookNothing(err)
		}
		parts := items(reply, 2)
		snap, err := sh.parseSnapshot(items(parts[0], 1+len(indexes)))
		if err != nil {
			return nil, err
		}
		transfers := items(parts[1], len(indexes))
		for i, index := range indexes {
			share := snap.Shares[i]
			dealt, _ := transfers[i].AsInt64()
			owned[index] = Owned{Share: share, Alone: set.Shards == 1 || dealt == 0 && KnowsCopies(share, snap.Shard.Epoch)}
		}
	}
	return owned, nil
}

// KnowsCopies reports whether an owner's transfers name every shard that it has dealt
// with. A restore drops them, so they do only for a SKU that was created after the last.
func KnowsCopies(share record.Share, epoch int64) bool { return share.Generation > epoch }

// ReadLevels visits each SKU that exists, with its level and definition. Unless all are alone on
// their owners, it reads them all on every shard, and so sees each order's lines together.
func (set *Set) ReadLevels(ctx context.Context, skus []string, visit func(sku string, level record.Level, d record.Definition)) error {
	enter := func(name string, level record.Level, d record.Definition) {
		if !d.Paused() { // the sum is then below zero only because the shards were read apart
			level.Available = max(level.Available, 0)
		}
		visit(record.Unescape(name), level, d)
	}
	names := record.EscapeAll(skus)
	owned, err := set.readOwners(ctx, set.All[0].Reads, names)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(owned, func(o Owned) bool { return o.Exists() && !o.Alone }) {
		for i, name := range names {
			if owned[i].Exists() {
				enter(name, owned[i].Level(), owned[i].Definition)
			}
		}
		return nil
	}

	snaps, err := set.Snapshots(ctx, names...)
	if err != nil {
		return err
	}
	for i, name := range names {
		if d := snaps[record.ShardOf(name, set.Shards)].Shares[i].Definition; d.Exists() {
			enter(name, SumLevels(snaps, i), d)
		}
	}
	return nil
}
