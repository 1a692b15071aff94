package restore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/lease"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

// turnPoll is how often an instance looks whether another's restore has finished.
const turnPoll = 50 * time.Millisecond

var (
	errOvertaken = errors.New("another restore took over")
	errReplaced  = errs.Wrap(fault.ErrLost, errors.New("a new store was created in its place before Restore ran; delete that one's keys, then restore"))
)

// Run does the work of stock.Store.Restore, which describes it.
func Run(ctx context.Context, finder *shard.Finder, records iter.Seq2[string, error]) (bool, error) {
	if records == nil {
		return false, fault.Invalid("the records are nil")
	}
	set, err := recall(ctx, finder, records)
	if set == nil || err != nil {
		return false, err
	}

	for restored := false; ; {
		r, err := assess(ctx, set)
		if err != nil {
			return restored, err
		}
		if len(r.lost) == 0 {
			_, err := finder.Propose(ctx, set.Identity, record.StatusOpen) // the meta key may be gone too
			return restored, fault.TookNothing(err)
		}
		turn, err := finder.RestoreLease().Take(ctx)
		if err != nil {
			return false, err
		}
		if turn == nil {
			if !service.Sleep(ctx, turnPoll) {
				return false, fault.Unavailable(fmt.Errorf("waiting for another instance's restore: %w", fault.WhyEnded(ctx)))
			}
			continue
		}
		done, err := attempt(turn, finder, set, records)
		turn.Release()
		restored = restored || done
		overtaken := errors.Is(err, errOvertaken) || errors.Is(context.Cause(turn), lease.ErrLost)
		if err != nil && !overtaken {
			return false, fault.TookNothing(err)
		}
	}
}

// recall attaches to the store that the database knows, which an empty Redis once
// held. It returns nil if neither has a store.
func recall(ctx context.Context, finder *shard.Finder, records iter.Seq2[string, error]) (*shard.Set, error) {
	var known record.Identity
	for raw, err := range records {
		e, err := parseRecord(raw, err)
		if err != nil {
			return nil, err
		}
		known = e.Store
		break
	}
	set, err := finder.Attach(ctx, false)
	if errors.Is(err, shard.ErrNoStore) {
		if known == (record.Identity{}) {
			return nil, nil
		}
		// With the meta key in place, no instance takes the store for a new one.
		if _, err := finder.Propose(ctx, known, record.StatusOpen); err != nil {
			return nil, fault.TookNothing(err)
		}
		set, err = finder.Attach(ctx, false)
	}
	if err == nil && known != (record.Identity{}) && known != set.Identity {
		return nil, errReplaced
	}
	return set, err
}

// restoration is one attempt to rebuild the lost shards.
type restoration struct {
	*shard.Set
	states          []string // each shard's, as last read or written
	lost, survivors []*shard.Shard
	epochs          []int64
	now             int64 // Redis time when it began
	histories       map[*shard.Shard]*history
}

// assess sorts the shards into lost and surviving.
func assess(ctx context.Context, set *shard.Set) (*restoration, error) {
	states, err := set.ReadStates(ctx)
	if err != nil {
		return nil, err
	}
	r := &restoration{Set: set, states: states, epochs: make([]int64, set.Shards)}
	for i, sh := range set.All {
		state, err := record.ParseShard(states[i])
		switch {
		case states[i] != "" && err != nil:
			return nil, err
		case states[i] != "" && state.ID != set.ID:
			return nil, errReplaced
		case state.Status == record.StatusOpen:
			r.survivors = append(r.survivors, sh)
		case !set.Journal:
			return nil, errs.Wrap(fault.ErrLost, errors.New("a store without a journal cannot be restored"))
		default:
			r.lost = append(r.lost, sh)
		}
		r.epochs[i] = state.Epoch
	}
	return r, nil
}

// attempt rebuilds the lost shards. A shard opens with its last write, and a
// restore that stops halfway leaves the rest to the next, for which the open ones
// are survivors like any other.
func attempt(turn *lease.Turn, finder *shard.Finder, set *shard.Set, records iter.Seq2[string, error]) (bool, error) {
	r, err := assess(turn, set)
	if err != nil || len(r.lost) == 0 {
		return false, err
	}
	finder.Config.Logger.WarnContext(turn, "restoring lost shards from the database", "shards", len(r.lost))
	r.now = turn.Began / 1000
	if _, err := finder.Propose(turn, set.Identity, record.StatusOpen); err != nil {
		return false, err
	}
	if err := r.fence(turn, turn.Began); err != nil {
		return false, err
	}

	// A relay that read from a lost shard has lost its lease, and soon its ctx.
	fenced := time.Now()
	if err := shard.InParallel(r.lost, func(sh *shard.Shard) error { return r.purge(turn, sh) }); err != nil {
		return false, err
	}
	if !service.Sleep(turn, shard.LeaseTTL-time.Since(fenced)) {
		return false, fault.Ended(turn)
	}
	r.histories, err = readHistories(set, records, r.lost, r.now)
	if err != nil {
		return false, err
	}
	rebuilt, err := r.rebuild(turn)
	if err != nil {
		return false, err
	}
	if err := shard.InParallel(r.lost, func(sh *shard.Shard) error { return r.write(turn, sh, rebuilt) }); err != nil {
		return false, err
	}
	finder.Config.Logger.InfoContext(turn, "lost shards were restored", "shards", len(r.lost))
	for _, sh := range r.lost {
		sh.Lost.Store(false)
	}
	return true, shard.InParallel(rebuilt.indebted, func(sku string) error { return transfer.Rebalance(turn, set, sku) })
}

// fence claims the lost shards for this restore, and gives them a new epoch.
//
// A transfer to or from a lost shard may still be on its way. If its credit arrived
// after the rebuild had counted the survivors' units, those units would exist twice.
// So each survivor learns the new epoch before anything is counted, and from then on
// refuses transfers that name an older one.
//
// Two restores can overlap when one has lost its lease without knowing it. Each write
// therefore names the state that it expects the shard to have. The claim of the later
// restore changes that state, and the earlier one ends with errOvertaken.
func (r *restoration) fence(ctx context.Context, epoch int64) error {
	for _, earlier := range r.epochs {
		epoch = max(epoch, earlier+1)
	}
	args := []string{record.Digits(epoch)}
	for _, sh := range r.lost {
		claimed := record.ShardState{Identity: r.Identity, Status: record.StatusRestoring, Epoch: epoch}.String()
		w := r.writer(ctx, sh)
		w.add("SET", sh.Keys.State, claimed)
		if err := w.flush(); err != nil {
			return err
		}
		r.states[sh.Index], r.epochs[sh.Index] = claimed, epoch
		args = append(args, record.Digits(sh.Index))
	}
	return shard.InParallel(r.survivors, func(sh *shard.Shard) error {
		_, err := sh.Writes.Do(ctx, sh.Script(shard.RestoreFenceScript, []string{sh.Keys.State, sh.Keys.Peers}, args...))
		return err
	})
}
