package invalidation

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/remote"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/roll"
)

const (
	// maxResends bounds the roll calls that one call waits for, before it leaves its work pending.
	maxResends = 2
	// A backlog that is divided has up to maxParts parts, of at least partKeys keys.
	partKeys = 250
	maxParts = 16
)

var errReplaced = errors.New("a server was replaced before its replicas had confirmed")

// Changed does all that follows a commit to the ids' rows.
func (b *Bus) Changed(ctx context.Context, ids []string) error {
	b.cfg.Report.Counts.Invalidations.Add(int64(len(ids)))
	err := b.Invalidate(ctx, ids)
	b.repeats.add(repeat{ids: ids})
	return cmp.Or(err, b.addToFilter(ctx, ids))
}

// Deliver is Changed for a caller that keeps the ids until it gets nil, and repeats them itself.
// While Redis is away such a caller's attempts would pile up in the Filter, so that gets the
// keys of a failed attempt only if the caller insists.
func (b *Bus) Deliver(ctx context.Context, ids []string, insist bool) error {
	b.cfg.Report.Counts.Invalidations.Add(int64(len(ids)))
	err := b.Invalidate(ctx, ids)
	if err != nil && !remote.Unreplicated(err) && !insist {
		return err
	}
	return cmp.Or(err, b.addToFilter(ctx, ids))
}

// DeliverClear is Deliver for every id.
func (b *Bus) DeliverClear(ctx context.Context) error { return b.clearOnce(ctx, b.cfg.Keys.Prefix()) }

// Replaced is Changed for a row whose new value has been stored and announced. It is
// repeated too: an eviction or a refresh could bring the old row back from a lagging source.
func (b *Bus) Replaced(ctx context.Context, id string, suspect bool) error {
	b.cfg.Report.Counts.Invalidations.Add(1)
	b.receiver.Forget(id)
	b.cfg.Report.Trace(ctx, "write", id, "stored")
	ids := []string{id}
	b.cfg.Abroad.Keys(ids)
	err := b.PassOn(ctx, ids, suspect)
	b.repeats.add(repeat{ids: ids})
	return cmp.Or(err, b.addToFilter(ctx, ids))
}

// PassOn ends what was built on entries that have been replaced. If that fails, it invalidates them.
func (b *Bus) PassOn(ctx context.Context, ids []string, suspect bool) error {
	receipt := b.cfg.Redis.PassOn(ctx, ids, suspect)
	for _, id := range ids {
		b.cfg.Redis.Log.Outdate(b.cfg.Keys.Name(id))
	}
	if receipt.Err == nil {
		return nil
	}
	return b.Invalidate(ctx, receipt.Failed)
}

// Invalidate removes the ids everywhere, once. What Redis does not confirm becomes pending.
func (b *Bus) Invalidate(ctx context.Context, ids []string) error {
	b.cfg.Abroad.Keys(ids)
	openings := b.cfg.Redis.Openings()
	receipt := b.cfg.Redis.Invalidate(ctx, ids)
	for range maxResends {
		if receipt.Err == nil || !b.outwait(ctx, receipt.Failed[0], receipt.Err) {
			break
		}
		openings = b.cfg.Redis.Openings()
		receipt = b.cfg.Redis.Invalidate(ctx, receipt.Failed)
	}
	failed, err := receipt.Failed, receipt.Err
	if err != nil {
		b.pending.add(receipt, openings)
		err = errs.Wrapf(cacheerr.ErrPending, "%d of %d keys: %w", len(failed), len(ids), err)
	}
	// This instance forgets last. A read may have got the old entry just before Redis
	// removed it, and would keep it in memory if it had begun after the forgetting.
	for _, id := range ids {
		b.forget(id)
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
	b.cfg.Abroad.Clear(start)
	defer b.forgetAll()
	clearing := newClear()
	err := b.sendClear(ctx, start, clearing)
	for range maxResends {
		if !b.outwait(ctx, b.cfg.Redis.Log.Key(), err) {
			break
		}
		err = b.sendClear(ctx, start, clearing)
	}
	if err != nil {
		b.pending.addClear(start, clearing)
		b.cfg.Report.Trace(ctx, "clear", start, "pending")
		return errs.Wrapf(cacheerr.ErrPending, "clear: %w", err)
	}
	b.cfg.Report.Trace(ctx, "clear", start, "done")
	return nil
}

// outwait reports whether a roll call caused the failure, and has been waited for.
func (b *Bus) outwait(ctx context.Context, key string, failure error) bool {
	if !b.cfg.Redis.HeldUp(key, failure) && !b.cfg.Redis.HeldUp(b.cfg.Redis.Log.Key(), failure) {
		return false
	}
	b.cfg.Redis.AwaitRollCalls(ctx)
	return ctx.Err() == nil
}

func (b *Bus) addToFilter(ctx context.Context, ids []string) error {
	if b.cfg.Filter == nil {
		return nil
	}
	keys := make([]string, 0, len(ids))
	for _, id := range ids {
		if b.cfg.Keys.IsID(id) {
			keys = append(keys, b.cfg.Keys.Spelled(id))
		}
	}
	if len(keys) == 0 {
		return nil
	}
	if err := b.cfg.Filter.Add(ctx, keys...); err != nil {
		return errs.Wrapf(cacheerr.ErrPending, "adding to the filter: %w", err)
	}
	return nil
}

// sendClear makes one attempt. For a Clear that has run, that is to wait for the replicas.
func (b *Bus) sendClear(ctx context.Context, start string, clearing *pendingClear) error {
	redis := b.cfg.Redis
	openings := redis.Openings()
	if clearing.hasRun(openings) {
		err := redis.ConfirmClear(ctx)
		if redis.Openings() != openings {
			return errReplaced
		}
		return err
	}
	err := redis.Clear(ctx, start, clearing.swept)
	redis.Log.Doubt() // before the Clear stops keeping this instance from Redis
	if remote.Unreplicated(err) {
		clearing.ran.Store(openings)
	}
	return err
}

// deliver tries once to send what is pending.
func (b *Bus) deliver(ctx context.Context) error {
	redis := b.cfg.Redis
	sent := b.pending.snapshot(redis.Openings())
	var parts errgroup.Group
	for part := range slices.Chunk(sent.ids, b.partSize(len(sent.ids))) {
		parts.Go(func() error {
			removed := redis.Invalidate(ctx, part)
			b.pending.settle(sent, part, removed)
			return removed.Err
		})
	}
	err := parts.Wait()
	confirmed := redis.Confirm(ctx, sent.ran)
	if len(sent.ran) > 0 && redis.Openings() != sent.openings {
		confirmed = remote.Receipt{Failed: sent.ran, Err: errReplaced}
	}
	b.pending.settle(sent, sent.ran, confirmed)

	err = cmp.Or(err, confirmed.Err)
	for start, clearing := range sent.clears {
		if failure := b.sendClear(ctx, start, clearing); failure != nil {
			err = failure
			continue
		}
		b.pending.settleClear(start, clearing)
	}
	return err
}

// partSize divides a backlog into parts that are sent side by side. An instance that reads
// nothing may be in another region, where hundreds of round trips in a row take a minute.
// Loaders are many and near their Redis, and would only swamp it as it recovers.
func (b *Bus) partSize(ids int) int {
	if b.receiver != (Nobody{}) {
		return ids + 1
	}
	return max(partKeys, ids/maxParts+1)
}

// Mend hands back the invalidations that a primary has lost.
func (b *Bus) Mend(ctx context.Context, loss roll.Loss) error {
	cleared, err := b.cfg.Redis.Mend(ctx, loss)
	if !cleared {
		for _, id := range loss.Memos {
			b.forget(id)
		}
		return err
	}
	b.forgetAll()
	if err == nil && b.cfg.Redis.OthersMayListen(ctx) {
		b.pending.addClear(b.cfg.Keys.Prefix(), newClear()) // their scan must wait for the roll call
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
