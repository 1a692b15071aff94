package restore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/journal"
	"github.com/shopcache/shopcache/stock/internal/loss"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

var errNoJournal = errs.Wrap(fault.ErrLost, errors.New("a store without a journal cannot be restored; Reopen accepts the loss"))

// Run does the work of stock.Store.Restore, which describes it.
func Run(ctx context.Context, finder *shard.Finder, books Books) (bool, error) {
	set, err := recall(ctx, finder, books)
	if set == nil || err != nil {
		return false, err
	}
	if err := settleDoubts(ctx, set, books); err != nil {
		return false, fault.TookNothing(err)
	}
	return untilWhole(ctx, finder, set, func(ctx context.Context, r *restoration) error { return r.restore(ctx, books) })
}

// recall attaches to the store that the database knows, which an empty Redis once
// held. It returns nil if neither has a store.
func recall(ctx context.Context, finder *shard.Finder, books Books) (*shard.Set, error) {
	known, err := books.Identity(ctx)
	if err != nil {
		return nil, err
	}
	set, err := finder.Verify(ctx)
	if errors.Is(err, shard.ErrNoStore) {
		if known == (record.Identity{}) {
			return nil, nil
		}
		// With the meta key in place, no instance takes the store for a new one.
		if _, err := finder.Propose(ctx, known, record.StatusOpen); err != nil {
			return nil, fault.TookNothing(err)
		}
		set, err = finder.Verify(ctx)
	}
	if err == nil && known != (record.Identity{}) && known != set.Identity {
		return nil, errReplaced
	}
	return set, err
}

// settleDoubts closes the shards of which the database has an event that Redis has forgotten.
func settleDoubts(ctx context.Context, set *shard.Set, books Books) error {
	doubts := make([][]loss.Doubt, set.Shards)
	err := shard.InParallel(set.All, func(sh *shard.Shard) (err error) {
		doubts[sh.Index], err = loss.Of(sh).ReadDoubts(ctx)
		return err
	})
	if err != nil || len(slices.Concat(doubts...)) == 0 {
		return err
	}

	for i, sh := range set.All {
		if len(doubts[i]) == 0 {
			continue
		}
		closed, err := loss.Of(sh).Audit(ctx)
		if err != nil {
			return err
		}
		if closed {
			doubts[i] = nil
		}
	}

	past, err := books.Read(ctx, nil, 0)
	if err != nil {
		return err
	}
	weigh := func(sh *shard.Shard, position int64) error {
		if !slices.ContainsFunc(doubts[sh.Index], func(d loss.Doubt) bool { return d.Covers(position) }) {
			return nil
		}
		sh.Config.Logger.ErrorContext(ctx, "a shard is closed because the database has events that Redis lost", "shard", sh.Index, "position", position)
		doubts[sh.Index] = nil // they go when the shard opens
		return loss.Of(sh).Close(ctx)
	}
	for i, summary := range past.Summaries {
		if err := weigh(set.All[i], summary.Position); err != nil {
			return err
		}
	}
	for e, err := range parseRecords(set, past.Records) {
		if err != nil {
			return err
		}
		if err := weigh(set.All[e.Shard], e.Position); err != nil {
			return err
		}
	}
	for i, sh := range set.All {
		for _, d := range doubts[i] {
			if err := loss.Of(sh).Dismiss(ctx, d); err != nil {
				return err
			}
		}
	}
	return nil
}

// restore rebuilds the lost shards from events.
func (r *restoration) restore(ctx context.Context, books Books) error {
	if !r.Journal {
		return errNoJournal
	}
	logger := r.lost[0].Config.Logger
	logger.WarnContext(ctx, "restoring lost shards from the database", "shards", len(r.lost))
	if err := r.fence(ctx); err != nil {
		return err
	}

	// A relay that read from a lost shard has lost its lease, and soon its ctx.
	fenced := time.Now()
	err := shard.InParallel(r.lost, func(sh *shard.Shard) error {
		if err := salvage(ctx, sh); err != nil {
			return err
		}
		return r.purge(ctx, sh)
	})
	if err != nil {
		return err
	}
	if !service.Sleep(ctx, shard.LeaseTTL-time.Since(fenced)) {
		return fault.Ended(ctx)
	}

	if err := r.readPast(ctx, books); err != nil {
		return err
	}
	out, err := r.rebuild(ctx)
	if err != nil {
		return err
	}
	if err := shard.InParallel(r.lost, func(sh *shard.Shard) error { return r.write(ctx, sh, out) }); err != nil {
		return err
	}
	logger.InfoContext(ctx, "lost shards were restored", "shards", len(r.lost))
	return r.finish(ctx, out)
}

// readPast works out what the lost shards held, from the database and the kept events.
func (r *restoration) readPast(ctx context.Context, books Books) error {
	var indexes []int
	for _, sh := range r.lost {
		indexes = append(indexes, sh.Index)
	}
	past, err := books.Read(ctx, indexes, r.now)
	if err != nil {
		return err
	}
	sources := []entries{parseRecords(r.Set, past.Records)}
	for _, sh := range r.lost {
		dead := slices.DeleteFunc(slices.Clone(past.DeadLetters), func(e record.Event) bool { return e.Shard != sh.Index })
		if err := loss.Of(sh).Keep(ctx, dead); err != nil {
			return err
		}
		sources = append(sources, loss.Of(sh).Kept(ctx))
	}
	r.histories, err = readHistories(r.Set, past.Summaries, merge(sources), r.lost, r.now)
	if err != nil {
		return err
	}
	for sh, h := range r.histories {
		if n := len(h.late.withdrawn); n > 0 {
			sh.Config.Logger.WarnContext(ctx, "events were handed back after others had taken their place, and are left out", "shard", sh.Index, "events", n)
		}
	}
	return r.playSales(past.Sales)
}

// salvage keeps the events of a closed shard that some consumer has yet to take, before
// the shard is cleared. They stay in Redis, so a restore that dies here loses none.
func salvage(ctx context.Context, sh *shard.Shard) error {
	remains := loss.Of(sh)
	if err := remains.KeepJournal(ctx); err != nil {
		return err
	}
	dead, err := journal.DeadEvents(ctx, sh)
	if err != nil {
		return err
	}
	return remains.Keep(ctx, dead)
}
