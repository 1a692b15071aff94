package engine

import (
	"context"
	"slices"
	"time"
)

const (
	// maxHeldBytes bounds the changes that wait for a commit to show. Past it, reading waits.
	maxHeldBytes = 16 << 20
	// The pause between two looks at a commit that does not show doubles from the one to the other.
	firstLook, slowLook = time.Millisecond, 50 * time.Millisecond
)

// firstPass invalidates each change as soon as its commit is visible.
//
// The server can stream a commit before queries see it, for as long as a standby takes to answer.
// A load that ran between an early invalidation and that moment would cache the old row for good.
func (f *Follower) firstPass(ctx context.Context, changes <-chan Change, waiting *delayLine) error {
	var held holding
	for pause := firstLook; ; pause = min(2*pause, slowLook) {
		if err := held.receive(ctx, changes, pause); err != nil {
			return err
		}
		f.counts.behindSince(held.oldest())
		visible := func(Commit) bool { return false }
		if held.needsLook() {
			var err error
			if visible, err = f.db.Visible(ctx); err != nil {
				return err
			}
		}
		batch := held.release(visible)
		if err := batch.send(ctx, f.courier); err != nil {
			return err
		}
		_ = batch.giveUpFilters(ctx, f.courier) // the second pass insists
		f.counts.rows.Add(batch.rows)
		if err := f.passOn(ctx, batch, waiting); err != nil {
			return err
		}
		f.counts.behindSince(held.oldest())
		if len(held.queue) == 0 {
			pause = firstLook / 2
		}
	}
}

// passOn hands a batch to the second pass, less the keys that need no repeat.
func (f *Follower) passOn(ctx context.Context, batch Change, waiting *delayLine) error {
	if batch.empty() && batch.UpTo == nil {
		return nil
	}
	again := f.cfg.InvalidateAgain
	for to := range batch.parcels {
		again = max(again, f.courier.Again(to))
	}
	if batch.Again += again; batch.Again == 0 {
		batch.parcels, batch.bytes = nil, 0
	}
	return waiting.push(ctx, batch, time.Now().Add(batch.Again))
}

// holding has the changes from the oldest whose commit does not show. Later ones that do
// show overtake it, and leave only their positions behind.
type holding struct {
	queue []Change
	bytes int64
}

// receive takes about a batch. While it holds anything, it waits no longer than pause.
func (h *holding) receive(ctx context.Context, changes <-chan Change, pause time.Duration) error {
	var look <-chan time.Time
	if len(h.queue) > 0 {
		look = time.After(pause)
	}
	if h.bytes >= maxHeldBytes {
		changes = nil
	}
	enough := h.bytes + batchBytes
	select {
	case c := <-changes:
		h.add(c)
	case <-look:
	case <-ctx.Done():
		return ctx.Err()
	}
	for len(changes) > 0 && h.bytes < enough {
		h.add(<-changes)
	}
	return nil
}

func (h *holding) add(c Change) {
	if c.At.IsZero() {
		c.At = time.Now()
	}
	h.queue = append(h.queue, c)
	h.bytes += c.weight()
}

func waits(c Change) bool { return !c.empty() && c.Commit != Commit{} }

func (h *holding) needsLook() bool { return slices.ContainsFunc(h.queue, waits) }

// oldest returns the zero time if nothing is held.
func (h *holding) oldest() time.Time {
	if len(h.queue) == 0 {
		return time.Time{}
	}
	return h.queue[0].At
}

// release returns all that is visible as one change. Its UpTo stops short of what is not, and may be nil.
func (h *holding) release(visible func(Commit) bool) (batch Change) {
	kept := h.queue[:0]
	h.bytes = 0
	for _, c := range h.queue {
		if waits(c) && !visible(c.Commit) {
			kept = append(kept, c)
			h.bytes += c.weight()
			continue
		}
		batch.Merge(c)
		batch.rows += c.rows
		if len(kept) == 0 {
			batch.UpTo = c.UpTo
		} else {
			kept[len(kept)-1].UpTo = c.UpTo // it is due when the held change before it is done
		}
	}
	clear(h.queue[len(kept):])
	h.queue = kept
	return batch
}
