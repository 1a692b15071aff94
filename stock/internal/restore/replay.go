package restore

import (
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// readHistories plays the events of the lost shards after their summaries, as of Redis time now.
// It starts again whenever some that it has played turn out to be late.
func readHistories(set *shard.Set, summaries map[int]*Summary, events entries, lost []*shard.Shard, now int64) (map[*shard.Shard]*history, error) {
	late := map[int]*lateEvents{}
	for _, sh := range lost {
		late[sh.Index] = newLateEvents(sh.Config.Retention)
	}
	for withdrawn := 0; ; {
		byIndex := map[int]*history{}
		for i, l := range late {
			byIndex[i] = newHistory()
			byIndex[i].late = l
		}
		if err := playAll(set, summaries, events, byIndex, now); err != nil {
			return nil, err
		}
		histories, before := map[*shard.Shard]*history{}, withdrawn
		withdrawn = 0
		for i, h := range byIndex {
			h.countHolds()
			histories[set.All[i]] = h
			withdrawn += len(h.late.withdrawn)
			clear(h.late.unbooked)
		}
		if withdrawn == before {
			return histories, nil
		}
	}
}

func playAll(set *shard.Set, summaries map[int]*Summary, events entries, histories map[int]*history, now int64) error {
	alive, err := resume(histories, summaries)
	if err != nil {
		return err
	}
	for e, err := range events {
		if err != nil {
			return err
		}
		if e.Store != set.Identity {
			return errReplaced
		}
		if s := summaries[e.Shard]; s != nil && e.Position <= s.Position {
			continue
		}
		h := histories[e.Shard]
		if h != nil {
			if e.Position < h.position {
				return fault.Invalid("event %s is out of order; sort the records by Position", e.ID)
			}
			if !h.admit(&e) {
				continue
			}
		}
		if alive.replacedBy(&e) {
			for _, h := range histories {
				h.forget(e.Subject, e.Position)
			}
		}
		if h != nil {
			h.play(&e, now)
			h.rememberRequest(set.All[e.Shard], &e, now)
		}
	}
	return nil
}

// admit reports whether the shard's next event is to be played.
func (h *history) admit(e *record.Entry) bool {
	if e.Position == h.position {
		return false
	}
	h.position = e.Position
	withdrawn := e.Kept && h.late.withdrawn[e.Position]
	if !withdrawn {
		h.late.see(e, h.skus[e.Subject])
	}
	if withdrawn || h.endsUnknownHold(e) {
		h.leftOut = append(h.leftOut, e.Position)
		return false
	}
	return true
}

// endsUnknownHold reports whether an event gives back the units of a hold that no event made.
//
// The reply to a Reserve is lost, so no instance remembers it. The hold expires, and the
// instance that swept it does remember that. If Redis now forgets both, only the end is
// handed back, and would put units into the books that never left them. Nobody was told of
// that hold, so it is right that it never was.
func (h *history) endsUnknownHold(e *record.Entry) bool {
	ends := e.Word == record.WordExpired || e.Word == record.WordCancelled && !e.Order.IsMarker()
	return ends && h.orders[e.Subject].hold == nil
}
