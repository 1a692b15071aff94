package removal

import (
	"context"
	"errors"
	"fmt"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/journal"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// maxSeals bounds the attempts to seal shards that keep changing.
const maxSeals = 20

var errInUse = fmt.Errorf("%w: the store keeps changing; close its sales first", fault.ErrConflict)

// business is what removing a store would discard.
type business struct {
	holds, moves, events, deadLetters, lostShards int64
}

func (b business) err() error {
	switch {
	case b.lostShards > 0:
		return errs.Wrapf(fault.ErrLost, "%d shards are lost; restore them, or set Force", b.lostShards)
	case b != business{}:
		return fmt.Errorf("%w: the store has %d open holds, %d undelivered events and %d dead letters, and %d moves in transit; finish them, or set Force",
			fault.ErrConflict, b.holds, b.events, b.deadLetters, b.moves)
	}
	return nil
}

// sealAll seals the shards if none has unfinished business.
//
// A hold can arrive after its shard was examined. It changes the shard's state, and a
// seal takes only the state that was read before the examination. So the seal fails, and
// the next round finds the hold. The shards that were sealed meanwhile stay so.
func (r *removal) sealAll(ctx context.Context) error {
	for round := range maxSeals {
		states, err := r.ReadStates(ctx)
		if err != nil {
			return err
		}
		unsealed, found, err := r.examine(ctx, states)
		if err != nil || len(unsealed) == 0 {
			return err
		}
		if err := found.err(); err != nil && !r.force {
			return err
		}
		if found != (business{}) && round == 0 {
			r.finder.Config.Logger.WarnContext(ctx, "removing a store with unfinished business", "holds", found.holds, "moves", found.moves,
				"undelivered_events", found.events, "dead_letters", found.deadLetters, "lost_shards", found.lostShards)
		}

		r.begun = true
		err = shard.InParallel(unsealed, func(sh *shard.Shard) error {
			_, err := replace(ctx, sh, sh.Keys.State, states[sh.Index], sealed(sh))
			return err
		})
		if err != nil {
			return err
		}
	}
	return errInUse
}

func sealed(sh *shard.Shard) string {
	return record.ShardState{Identity: sh.Set.Identity, Status: record.StatusRemoved}.String()
}

// examine returns the shards that are not sealed yet, and their business.
func (r *removal) examine(ctx context.Context, states []string) (unsealed []*shard.Shard, found business, err error) {
	for i, sh := range r.All {
		if states[i] == sealed(sh) {
			r.begun = true
			continue
		}
		unsealed = append(unsealed, sh)
		state, err := record.ParseShard(states[i])
		switch {
		case states[i] == "" && r.meta == r.metaWith(record.StatusNew): // it was never made
		case states[i] != "" && err != nil:
			return nil, found, err
		case states[i] != "" && state.ID != r.ID:
			return nil, found, errRival
		case state.Status != record.StatusOpen:
			found.lostShards++
		default:
			if err := found.add(ctx, sh); err != nil && !errors.Is(err, fault.ErrRemoved) {
				return nil, found, err
			}
		}
	}
	return unsealed, found, nil
}

func (b *business) add(ctx context.Context, sh *shard.Shard) error {
	reply, err := sh.Reads.Do(ctx, shard.Plain("ZCARD", sh.Keys.Holds))
	if err != nil {
		return err
	}
	holds, _ := reply.AsInt64()
	reply, err = sh.Reads.Do(ctx, shard.Plain("ZCARD", sh.Keys.Transit()))
	if err != nil {
		return err
	}
	moves, _ := reply.AsInt64()
	events, deadLetters, err := journal.Undelivered(ctx, sh)
	b.holds += holds
	b.moves += moves
	b.events += events
	b.deadLetters += deadLetters
	return err
}
