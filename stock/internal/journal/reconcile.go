package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/input"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Books has the fields of stock.Books, which describes them.
type Books struct {
	Consumer string
	Totals   func(ctx context.Context, shard int, position int64, skus []string) (map[string]record.Level, error)
}

// totals returns a level for each SKU. It keeps nothing of the map, which Totals
// may fill anew for the next shard.
func (b Books) totals(ctx context.Context, index int, position int64, skus []string) ([]record.Level, error) {
	bySKU, err := b.Totals(ctx, index, position, slices.Clone(skus))
	if err != nil {
		return nil, fmt.Errorf("stock: reading the database's totals: %w", err)
	}
	levels := make([]record.Level, len(skus))
	for i, sku := range skus {
		levels[i] = bySKU[sku]
	}
	return levels, nil
}

// Difference is a SKU on which Redis and the database disagree.
type Difference struct {
	SKU string
	// Redis and Database are the levels at the same journal positions. They can be
	// equal if shards are off in opposite directions.
	Redis, Database record.Level
	// DeadLetters has the IDs of events that the database lacks for that reason.
	DeadLetters []string

	Fixes []Fix
}

// Reconcile does the work of stock.Store.Reconcile, which describes it.
func (j *Journal) Reconcile(ctx context.Context, books Books, skus ...string) ([]Difference, error) {
	if books.Totals == nil {
		return nil, fault.Invalid("Books.Totals is nil")
	}
	if err := input.SKUs(skus); err != nil {
		return nil, err
	}
	set, err := j.attachJournal(ctx, books.Consumer, false)
	if errors.Is(err, shard.ErrNoStore) {
		return nil, errs.Wrap(fault.ErrLost, err)
	}
	if err != nil {
		return nil, err
	}
	books.Consumer = strings.Clone(books.Consumer)
	skus = cloneAll(skus)
	if len(skus) == 0 {
		err := set.EachSKU(ctx, func(sku string) error {
			skus = append(skus, sku)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}

	slices.Sort(skus)
	var differences []Difference
	for chunk := range slices.Chunk(slices.Compact(skus), shard.SnapshotSKUs) {
		found, err := reconcile(ctx, set, books, chunk)
		if err != nil {
			return nil, err
		}
		differences = append(differences, found...)
	}
	j.Reconciliations.Add(1)
	j.Differences.Store(int64(len(differences)))
	return differences, nil
}

func reconcile(ctx context.Context, set *shard.Set, books Books, skus []string) ([]Difference, error) {
	names := record.EscapeAll(skus)
	snaps, err := set.Snapshots(ctx, names...)
	if err != nil {
		return nil, err
	}
	totals := make([][]record.Level, set.Shards)
	dead := map[string][]string{}
	for i, sh := range set.All {
		state := snaps[i].Shard
		if err := AwaitDelivery(ctx, sh, books.Consumer, state); err != nil {
			return nil, err
		}
		// Before the totals: a letter that is replayed in between is in one or both.
		err := eachDeadLetter(ctx, sh, books.Consumer, func(letter DeadLetter) bool {
			for _, change := range letter.Event.Changes {
				if letter.Event.Position <= state.Position {
					dead[change.SKU] = append(dead[change.SKU], letter.Event.ID)
				}
			}
			return true
		})
		if err != nil {
			return nil, err
		}
		totals[i], err = books.totals(ctx, i, state.Position, skus)
		if err != nil {
			return nil, err
		}
	}

	var differences []Difference
	for i, sku := range skus {
		d := compare(sku, record.ShardOf(names[i], set.Shards), snaps, i, totals)
		if len(d.Fixes) > 0 {
			d.DeadLetters = dead[sku]
			differences = append(differences, d)
		}
	}
	return differences, nil
}

// compare checks held and sold units shard by shard. Available units move between
// shards without events, so only the sum of all units can be checked.
func compare(sku string, owner int, snaps []shard.Snapshot, index int, totals [][]record.Level) Difference {
	d := Difference{SKU: sku, Redis: shard.SumLevels(snaps, index)}
	if beingDeleted(snaps, index) {
		return d
	}
	for _, ofShard := range totals {
		d.Database = d.Database.Plus(ofShard[index])
	}
	for i, snap := range snaps {
		has, should := snap.Shares[index], totals[i][index]
		f := Fix{shard: i, generation: snaps[owner].Shares[index].Generation, epoch: snap.Shard.Epoch, repairs: has.Repairs}
		f.change = record.Level{Held: should.Held - has.Held, Sold: should.Sold - has.Sold}
		f.change.Available = -f.change.Units()
		if i == owner {
			f.change.Available += d.Database.Units() - d.Redis.Units()
			f.stocked = should.Units() - has.Stocked
		}
		if f.change != (record.Level{}) || f.stocked != 0 {
			d.Fixes = append(d.Fixes, f)
		}
	}
	return d
}

// beingDeleted reports whether the shards were read on both sides of a Delete,
// when their transfers do not add up.
func beingDeleted(snaps []shard.Snapshot, index int) bool {
	var oldestPresent, newest, newestGone int64
	for _, snap := range snaps {
		d := snap.Shares[index].Definition
		switch {
		case d.Phase == record.PhaseDoomed:
			return true
		case d.Phase == record.PhaseGone:
			newestGone = max(newestGone, d.Generation)
		case d.Present():
			newest = max(newest, d.Generation)
			if oldestPresent == 0 || d.Generation < oldestPresent {
				oldestPresent = d.Generation
			}
		}
	}
	return oldestPresent != 0 && (newest > oldestPresent || newestGone >= oldestPresent)
}

// cloneAll returns a copy that shares no memory with the caller's slice or its strings.
func cloneAll(all []string) []string {
	copies := make([]string, len(all))
	for i, text := range all {
		copies[i] = strings.Clone(text)
	}
	return copies
}
