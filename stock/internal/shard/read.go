package shard

import (
	"context"
	"fmt"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// Snapshot is a shard and some of its shares at one instant.
type Snapshot struct {
	Shard  record.ShardState
	Shares []record.Share
}

// SnapshotSKUs is the most SKUs to put in one snapshot.
const SnapshotSKUs = 500

// startSnapshot begins to read the shard and the shares of some SKUs.
func (sh *Shard) startSnapshot(skus []string) Call {
	keys := append(make([]string, 0, 1+len(skus)), sh.Keys.State)
	for _, sku := range skus {
		keys = append(keys, sh.Keys.Share(sku))
	}
	return sh.Reads.Start(command.Command{Name: "MGET", Keys: keys})
}

// awaitSnapshot returns what startSnapshot read, or ErrLost.
func (sh *Shard) awaitSnapshot(ctx context.Context, call Call) (Snapshot, error) {
	reply, err := call.wait(ctx)
	if err != nil {
		return Snapshot{}, fault.TookNothing(err)
	}
	return sh.parseSnapshot(items(reply, 1))
}

// parseSnapshot reads the shard's state, and the shares that follow it.
func (sh *Shard) parseSnapshot(raw []rueidis.RedisMessage) (snap Snapshot, err error) {
	snap.Shares = make([]record.Share, len(raw)-1)
	snap.Shard, err = sh.open(Text(raw[0]))
	if err != nil {
		return Snapshot{}, err
	}
	for i := range snap.Shares {
		snap.Shares[i], err = record.ParseShare(Text(raw[1+i]))
		if err != nil {
			return Snapshot{}, err
		}
	}
	return snap, nil
}

// open makes the checks of lua/shard.lua.
func (sh *Shard) open(raw string) (record.ShardState, error) {
	state, err := record.ParseShard(raw)
	if state.Status == record.StatusRemoved {
		return state, fault.ErrRemoved
	}
	replaced := err == nil && (state.ID != sh.Set.ID || state.Status != record.StatusOpen)
	if raw == "" || replaced {
		err = errs.Wrap(fault.ErrLost, sh.finder.advise(fmt.Errorf("shard %d is closed or gone", sh.Index)))
	}
	return state, err
}

// Snapshots reads the SKUs on every shard.
func (set *Set) Snapshots(ctx context.Context, skus ...string) ([]Snapshot, error) {
	if err := fault.Ended(ctx); err != nil {
		return nil, err
	}
	calls := make([]Call, set.Shards)
	for i, sh := range set.All {
		calls[i] = sh.startSnapshot(skus)
	}
	snaps := make([]Snapshot, set.Shards)
	for i, sh := range set.All {
		var err error
		snaps[i], err = sh.awaitSnapshot(ctx, calls[i])
		if err != nil {
			return nil, err
		}
	}
	return snaps, nil
}

// ReadStates returns each shard's state, or "" where it has none.
func (set *Set) ReadStates(ctx context.Context) ([]string, error) {
	calls := make([]Call, set.Shards)
	for i, sh := range set.All {
		calls[i] = sh.Reads.Start(Plain("GET", sh.Keys.State))
	}
	states := make([]string, set.Shards)
	for i, call := range calls {
		reply, err := call.wait(ctx)
		if err != nil {
			return nil, fault.TookNothing(err)
		}
		states[i] = Text(reply)
	}
	return states, nil
}

// SumLevels adds up the shares of the SKU at one index of the snapshots.
func SumLevels(snaps []Snapshot, index int) (sum record.Level) {
	for _, snap := range snaps {
		sum = sum.Plus(snap.Shares[index].Level())
	}
	return sum
}

// List hands visit the names of the SKUs that have one role on this shard.
func (sh *Shard) List(ctx context.Context, role string, visit func(page []string) error) error {
	for after := role; ; {
		reply, err := sh.Reads.Do(ctx, Plain("ZRANGEBYLEX", sh.Keys.Catalog, "("+after, "("+role+"\x7f", "LIMIT", "0", record.Digits(SnapshotSKUs)))
		page := Texts(reply)
		if err != nil || len(page) == 0 {
			return fault.TookNothing(err)
		}
		after = page[len(page)-1]
		for i := range page {
			page[i] = page[i][len(role):]
		}
		if err := visit(page); err != nil {
			return err
		}
	}
}

// EachSKU hands visit every SKU of the store, as users spell it. It stops at visit's first error.
func (set *Set) EachSKU(ctx context.Context, visit func(sku string) error) error {
	if _, err := set.Snapshots(ctx); err != nil { // a lost shard must not pass for an empty one
		return err
	}
	for _, sh := range set.All {
		err := sh.List(ctx, record.RoleOwner, func(page []string) error {
			for _, name := range page {
				if err := visit(record.Unescape(name)); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// State reads the shard's state, or returns ErrLost.
func (sh *Shard) State(ctx context.Context) (record.ShardState, error) {
	snap, err := sh.awaitSnapshot(ctx, sh.startSnapshot(nil))
	return snap.Shard, err
}
