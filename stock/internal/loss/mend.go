package loss

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// auditWithin is how long a roll call waits for a ledger's database.
const auditWithin = 500 * time.Millisecond

// damage is what one instance knows a shard to have had, before a loss.
type damage struct {
	batches int            // that changed it
	reached int64          // the highest position
	events  []record.Event // that a consumer may lack
}

// Mend closes the shards that a loss has touched. The roll calls it while the other
// instances wait, so nobody sells from such a shard in between.
func (w *Witness) Mend(ctx context.Context, loss roll.Loss) error {
	if loss.Doubt {
		return w.noteDoubts(ctx, loss)
	}
	set := w.finder.Found()
	if set == nil {
		return nil
	}
	if err := w.keepMeta(ctx, set, loss); err != nil {
		return err
	}
	damages, err := w.assess(set, loss.Memos)
	if err != nil {
		return err
	}

	var (
		closed          []int
		batches, events int
	)
	for i, sh := range set.All {
		if !loss.Serves(sh.Keys.State) {
			continue
		}
		d := damages[i]
		touched, err := d.proves(ctx, sh, loss)
		if err != nil {
			return err
		}
		if !touched {
			continue
		}
		if err := Of(sh).Close(ctx, d.events...); err != nil {
			return err
		}
		closed, batches, events = append(closed, i), batches+d.batches, events+len(d.events)
	}
	if len(closed) == 0 {
		return nil
	}

	w.HandedBack.Add(int64(events))
	w.finder.Explain(fmt.Sprintf("at %s this instance found %d batches of its changes gone after a %s, and closed shards %v",
		time.Now().UTC().Format(time.RFC3339), batches, loss.Cause, closed))
	w.finder.Config.Logger.ErrorContext(ctx, "shards are closed because Redis lost their changes; "+w.finder.Remedy(),
		"shards", closed, "cause", loss.Cause, "batches", batches, "events_handed_back", events, "all_remembered", loss.Whole)
	return nil
}

// keepMeta is all that an instance which has written nothing can do after a wipe. With
// the meta key in place, a newcomer finds the shards lost, and its Create stocks nothing.
func (w *Witness) keepMeta(ctx context.Context, set *shard.Set, loss roll.Loss) error {
	key := record.MetaKey(w.finder.Config.Name)
	if !loss.Serves(key) {
		return nil
	}
	id := set.String() + " "
	_, err := set.All[0].Reads.Urgent().Do(ctx, metaScript.Call([]string{key}, id+record.StatusNew, id+record.StatusOpen))
	return err
}

// assess sorts the memos of the lost batches by shard.
func (w *Witness) assess(set *shard.Set, memos []string) ([]damage, error) {
	damages := make([]damage, set.Shards)
	for _, memo := range memos {
		t := recall(memo)
		d := &damages[t.Shard]
		d.reached = max(d.reached, t.Saw)
		if t.Changed {
			d.batches++
		}
		if t.Entry == "" {
			continue
		}
		events, err := set.All[t.Shard].Records(t.Entry)
		if err != nil {
			return nil, err
		}
		for _, e := range events {
			d.reached = max(d.reached, e.Position)
		}
		delivered := w.shards[t.Shard].upTo.Load()
		d.events = append(d.events, slices.DeleteFunc(events, func(e record.Event) bool { return e.Position <= delivered })...)
	}
	return damages, nil
}

// proves reports whether the loss is known to have touched the shard.
//
// A lost batch that changed nothing is no proof: it may have replayed an order that the
// shard still has. Nor is a batch that Redis was too full to count. For those, the
// shard's position says whether what they saw is still there.
func (d damage) proves(ctx context.Context, sh *shard.Shard, loss roll.Loss) (bool, error) {
	if loss.Proven && (d.batches > 0 || !loss.Whole) {
		return true, nil
	}
	if d.reached == 0 {
		return false, nil
	}
	reply, err := sh.Reads.Urgent().Do(ctx, shard.Plain("GET", sh.Keys.State))
	if err != nil {
		return false, err
	}
	state, unreadable := record.ParseShard(shard.Text(reply))
	if unreadable != nil || state.Status != record.StatusOpen {
		return len(d.events) > 0, nil
	}
	return state.Position < d.reached, nil
}

// noteDoubts leaves it to the database to prove a loss that no instance can. The
// instance that does this may have started after the loss, and not have found the store yet.
func (w *Witness) noteDoubts(ctx context.Context, loss roll.Loss) error {
	set, err := w.finder.Peek(ctx)
	if set == nil || !set.Journal {
		return err
	}
	var doubted []*shard.Shard
	for _, sh := range set.All {
		if !loss.Serves(sh.Keys.State) {
			continue
		}
		if err := Of(sh).noteDoubt(ctx); err != nil {
			return err
		}
		doubted = append(doubted, sh)
	}

	// Nobody sells yet, so a loss that is proven now does no harm. But orders must not wait
	// for a database that is down. The doubts stay, for the ledger to settle when it is back.
	ctx, cancel := context.WithTimeout(ctx, auditWithin)
	defer cancel()
	_ = shard.InParallel(doubted, func(sh *shard.Shard) error {
		_, err := Of(sh).Audit(ctx)
		return err
	})
	return nil
}
