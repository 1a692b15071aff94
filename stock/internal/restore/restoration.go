package restore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/lease"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/loss"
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

// restoration is one attempt to open the lost shards.
type restoration struct {
	*shard.Set
	states          []string // each shard's, as last read or written
	lost, survivors []*shard.Shard
	closed          []record.ShardState // of the lost shards that still have their data
	epochs          []int64
	began           int64 // Redis time in microseconds
	now             int64 // and in milliseconds
	histories       map[*shard.Shard]*history
	opened          bool
}

// method opens the lost shards. A shard opens with its last write, and a method that
// stops halfway leaves the rest to the next, for which the open ones are survivors.
type method func(context.Context, *restoration) error

// untilWhole takes turns with other instances until no shard is lost, and reports
// whether this call opened any.
func untilWhole(ctx context.Context, finder *shard.Finder, set *shard.Set, open method) (bool, error) {
	for opened := false; ; {
		r, err := assess(ctx, set)
		if err != nil {
			return opened, err
		}
		if len(r.lost) == 0 {
			_, err := finder.Propose(ctx, set.Identity, record.StatusOpen) // the meta key may be gone too
			return opened, fault.TookNothing(err)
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
		done, err := attempt(turn, finder, set, open)
		turn.Release()
		opened = opened || done
		overtaken := errors.Is(err, errOvertaken) || errors.Is(context.Cause(turn), lease.ErrLost)
		lostMore := errors.Is(err, roll.ErrForgotten) || command.Replied(err, "STOCKLOST")
		if err != nil && !overtaken && !lostMore {
			return false, fault.TookNothing(err)
		}
	}
}

func attempt(turn *lease.Turn, finder *shard.Finder, set *shard.Set, open method) (bool, error) {
	r, err := assess(turn, set)
	if err != nil || len(r.lost) == 0 {
		return false, err
	}
	stored, err := finder.Propose(turn, set.Identity, record.StatusOpen)
	if err != nil {
		return false, err
	}
	if stored.ID != set.ID {
		return false, errReplaced
	}
	r.began, r.now = turn.Began, turn.Began/1000
	err = open(turn, r)
	return r.opened, err
}

// assess sorts the shards into lost and surviving.
func assess(ctx context.Context, set *shard.Set) (*restoration, error) {
	states, err := set.ReadStates(ctx)
	if err != nil {
		return nil, err
	}
	r := &restoration{Set: set, states: states, epochs: make([]int64, set.Shards), closed: make([]record.ShardState, set.Shards)}
	for i, sh := range set.All {
		state, err := record.ParseShard(states[i])
		switch {
		case states[i] != "" && err != nil:
			return nil, err
		case states[i] != "" && state.ID != set.ID:
			return nil, errReplaced
		case state.Status == record.StatusRemoved:
			return nil, fault.ErrRemoved
		case state.Status == record.StatusOpen:
			r.survivors = append(r.survivors, sh)
		default:
			r.lost = append(r.lost, sh)
		}
		r.epochs[i] = state.Epoch
	}
	return r, nil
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
func (r *restoration) fence(ctx context.Context) error {
	epoch := r.began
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

		var err error
		r.closed[sh.Index], err = loss.Of(sh).ClosedState(ctx)
		if err != nil {
			return err
		}
	}
	return shard.InParallel(r.survivors, func(sh *shard.Shard) error {
		_, err := sh.Writes.Do(ctx, sh.Script(shard.RestoreFenceScript, []string{sh.Keys.State, sh.Keys.Peers}, args...))
		return err
	})
}

// finish follows the last write. It fetches back the units that survivors have too many.
func (r *restoration) finish(ctx context.Context, out *rebuilt) error {
	r.opened = true
	for _, sh := range r.lost {
		sh.Lost.Store(false)
	}
	return shard.InParallel(out.indebted, func(sku string) error { return transfer.Rebalance(ctx, r.Set, sku) })
}
