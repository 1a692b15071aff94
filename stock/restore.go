package stock

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/shopcache/shopcache/internal/redis/lease"
	"github.com/shopcache/shopcache/internal/service"
)

var (
	errOvertaken = errors.New("another restore took over")
	errReplaced  = &failure{ErrLost, errors.New("a new store was created in its place before Restore ran; delete that one's keys, then restore")}
)

// Restore rebuilds whatever shards Redis has lost, from the database, and reports
// whether this call rebuilt any. Call it at start-up before Create, which would
// take an empty Redis for a new store, and again when a call returns ErrLost.
// Any number of instances may call it at once; each returns when the store is whole.
//
// records yields the Record of every event that the database has, ordered by
// Position. If nothing is lost, only the first is read. It may be ranged over more
// than once, and must run its query anew each time. Changes that had not been relayed
// are lost. A restore takes at least three seconds, while handlers that had
// events of the lost shards finish.
func (s *Store) Restore(ctx context.Context, records iter.Seq2[string, error]) (_ bool, err error) {
	ctx, leave, err := s.enterLong(ctx)
	if err != nil {
		return false, err
	}
	defer leave(&err)
	if records == nil {
		return false, invalid("the records are nil")
	}
	at, err := s.recall(ctx, records)
	if at == nil || err != nil {
		return false, err
	}

	for restored := false; ; {
		r, err := at.assess(ctx)
		if err != nil {
			return restored, err
		}
		if len(r.lost) == 0 {
			_, err := s.propose(ctx, at.identity, statusOpen) // the meta key may be gone too
			return restored, tookNothing(err)
		}
		turn, err := s.control.lease(restoreKey(s.cfg.Name)).Take(ctx)
		if err != nil {
			return false, err
		}
		if turn == nil {
			if !service.Sleep(ctx, relayPoll) {
				return false, unavailable(fmt.Errorf("waiting for another instance's restore: %w", whyEnded(ctx)))
			}
			continue
		}
		done, err := at.restore(turn, records)
		turn.Release()
		if restored = restored || done; err != nil && !errors.Is(err, errOvertaken) && !errors.Is(context.Cause(turn), lease.ErrLost) {
			return false, tookNothing(err)
		}
	}
}

// recall attaches to the store that the database knows, which an empty Redis once
// held. It returns nil if neither has a store.
func (s *Store) recall(ctx context.Context, records iter.Seq2[string, error]) (*site, error) {
	var known identity
	for raw, err := range records {
		e, err := parseRecord(raw, err)
		if err != nil {
			return nil, err
		}
		known = e.store
		break
	}
	at, err := s.attach(ctx, false)
	if errors.Is(err, errNoStore) {
		if known == (identity{}) {
			return nil, nil
		}
		// With the meta key in place, no instance takes the store for a new one.
		if _, err := s.propose(ctx, known, statusOpen); err != nil {
			return nil, tookNothing(err)
		}
		at, err = s.attach(ctx, false)
	}
	if err == nil && known != (identity{}) && known != at.identity {
		return nil, errReplaced
	}
	return at, err
}

// restoration is one attempt to rebuild the lost shards.
type restoration struct {
	*site
	states          []string // each shard's, as last read or written
	lost, survivors []*shard
	incarnations    []int64
	now             int64 // Redis time when it began
	histories       map[*shard]*history
}

// assess sorts the shards into lost and surviving.
func (at *site) assess(ctx context.Context) (*restoration, error) {
	states, err := at.readStates(ctx)
	if err != nil {
		return nil, err
	}
	r := &restoration{site: at, states: states, incarnations: make([]int64, at.shards)}
	for i, sh := range at.all {
		state, err := parseShard(states[i])
		switch {
		case states[i] != "" && err != nil:
			return nil, err
		case states[i] != "" && state.id != at.id:
			return nil, errReplaced
		case state.status == statusOpen:
			r.survivors = append(r.survivors, sh)
		case !at.journal:
			return nil, &failure{ErrLost, errors.New("a store without a journal cannot be restored")}
		default:
			r.lost = append(r.lost, sh)
		}
		r.incarnations[i] = state.incarnation
	}
	return r, nil
}

// restore rebuilds the lost shards. A shard opens with its last write, and a
// restore that stops halfway leaves the rest to the next, for which the open ones
// are survivors like any other.
func (at *site) restore(turn *lease.Turn, records iter.Seq2[string, error]) (bool, error) {
	r, err := at.assess(turn)
	if err != nil || len(r.lost) == 0 {
		return false, err
	}
	s := at.all[0].store
	s.logger.WarnContext(turn, "restoring lost shards from the database", "shards", len(r.lost))
	r.now = turn.Began / 1000
	if _, err := s.propose(turn, at.identity, statusOpen); err != nil {
		return false, err
	}
	if err := r.fence(turn, turn.Began); err != nil {
		return false, err
	}

	// A relay that read from a lost shard has lost its lease, and soon its ctx.
	fenced := time.Now()
	if err := inParallel(r.lost, func(sh *shard) error { return r.purge(turn, sh) }); err != nil {
		return false, err
	}
	if !service.Sleep(turn, leaseTTL-time.Since(fenced)) {
		return false, ended(turn)
	}
	if r.histories, err = at.readHistories(records, r.lost, r.now); err != nil {
		return false, err
	}
	rebuilt, err := r.rebuild(turn)
	if err != nil {
		return false, err
	}
	if err := inParallel(r.lost, func(sh *shard) error { return r.write(turn, sh, rebuilt) }); err != nil {
		return false, err
	}
	s.logger.InfoContext(turn, "lost shards were restored", "shards", len(r.lost))
	for _, sh := range r.lost {
		sh.lost.Store(false)
	}
	return true, inParallel(rebuilt.indebted, func(sku string) error { return at.tidy(turn, sku) })
}

// fence claims the lost shards for this restore, and has the survivors close
// their books with the old incarnations.
func (r *restoration) fence(ctx context.Context, incarnation int64) error {
	for _, earlier := range r.incarnations {
		incarnation = max(incarnation, earlier+1)
	}
	args := []string{digits(incarnation)}
	for _, sh := range r.lost {
		claimed := shardState{identity: r.identity, status: statusRestoring, incarnation: incarnation}.String()
		w := r.writer(ctx, sh)
		w.add("SET", sh.keys.state, claimed)
		if err := w.flush(); err != nil {
			return err
		}
		r.states[sh.index], r.incarnations[sh.index] = claimed, incarnation
		args = append(args, digits(sh.index))
	}
	return inParallel(r.survivors, func(sh *shard) error {
		_, err := sh.writes.do(ctx, sh.call(restoreFenceScript, []string{sh.keys.state, sh.keys.peers}, args...))
		return err
	})
}
