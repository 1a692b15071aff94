package invalidation

import (
	"cmp"
	"context"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/internal/errs"
)

// Changed does all that follows a commit to the ids' rows.
func (b *Bus) Changed(ctx context.Context, ids []string) error {
	b.cfg.Report.Counts.Invalidations.Add(int64(len(ids)))
	err := b.Invalidate(ctx, ids)
	b.repeats.add(repeat{ids: ids})
	return cmp.Or(err, b.addToFilter(ctx, ids))
}

// Replaced is Changed for a row whose new value has been stored and announced. It is
// repeated too: an eviction or a refresh could bring the old row back from a lagging source.
func (b *Bus) Replaced(ctx context.Context, id string) error {
	b.cfg.Report.Counts.Invalidations.Add(1)
	b.receiver.Forget(id)
	b.cfg.Report.Trace(ctx, "write", id, "stored")
	ids := []string{id}
	b.repeats.add(repeat{ids: ids})
	return b.addToFilter(ctx, ids)
}

// Invalidate removes the ids everywhere, once. What Redis does not confirm becomes pending.
func (b *Bus) Invalidate(ctx context.Context, ids []string) error {
	failed, err := b.cfg.Redis.Invalidate(ctx, ids)
	if err != nil {
		b.pending.add(failed)
		err = errs.Wrapf(cacheerr.ErrPending, "%d of %d keys: %w", len(failed), len(ids), err)
	}
	// This instance forgets last. A read may have got the old entry just before Redis
	// removed it, and would keep it in memory if it had begun after the forgetting.
	for _, id := range ids {
		b.receiver.Forget(id)
		result := "done"
		if len(failed) > 0 && failed[0] == id {
			failed = failed[1:]
			result = "pending"
		}
		b.cfg.Report.Trace(ctx, "invalidate", id, result)
	}
	return err
}

// Clear invalidates the ids with the given start, or leaves that pending. It is repeated like Changed.
func (b *Bus) Clear(ctx context.Context, start string) error {
	defer b.repeats.add(repeat{start: start})
	return b.clearOnce(ctx, start)
}

func (b *Bus) clearOnce(ctx context.Context, start string) error {
	defer b.receiver.ForgetAll()
	swept := map[string]bool{}
	if err := b.cfg.Redis.Sweep(ctx, start, swept); err != nil {
		b.pending.addClear(start, swept)
		b.cfg.Report.Trace(ctx, "clear", start, "pending")
		return errs.Wrapf(cacheerr.ErrPending, "clear: %w", err)
	}
	b.cfg.Report.Trace(ctx, "clear", start, "done")
	return nil
}

func (b *Bus) addToFilter(ctx context.Context, ids []string) error {
	if b.cfg.Filter == nil || len(ids) == 0 {
		return nil
	}
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = b.cfg.Keys.Spelled(id)
	}
	if err := b.cfg.Filter.Add(ctx, keys...); err != nil {
		return errs.Wrapf(cacheerr.ErrPending, "adding to the filter: %w", err)
	}
	return nil
}

// deliver tries once to send what is pending.
func (b *Bus) deliver(ctx context.Context) error {
	sent := b.pending.snapshot()
	failed, err := b.cfg.Redis.Invalidate(ctx, sent.ids)
	b.pending.settle(sent, failed)
	for start, clearing := range sent.clears {
		if failure := b.cfg.Redis.Sweep(ctx, start, clearing.swept); failure != nil {
			err = failure
			continue
		}
		b.pending.settleClear(start, clearing)
	}
	return err
}

// sendRepeats runs until ctx ends. What Redis does not confirm becomes pending.
func (b *Bus) sendRepeats(ctx context.Context) {
	for {
		due, next := b.repeats.take()
		var ids []string
		starts := map[string]bool{}
		weight := 0
		for _, r := range due {
			ids = append(ids, r.ids...)
			weight += r.weight()
			if r.start != "" {
				starts[r.start] = true
			}
		}
		_ = b.Invalidate(ctx, ids)
		for start := range starts {
			_ = b.clearOnce(ctx, start)
		}
		b.repeats.sent(weight)

		select {
		case <-next:
		case <-b.repeats.changed:
		case <-ctx.Done():
			return
		}
	}
}
