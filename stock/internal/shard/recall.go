package shard

import (
	"context"
	"sync/atomic"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// Recall brings an order's undelivered events into this instance's tail. It comes before
// any answer that rests on an earlier call's write.
//
// The reply to that write may have been lost, and then no instance remembers it. If Redis
// forgot it too, a buyer who was told yes by a replay would have no order after the restore.
// The events keep their IDs, so one that two instances hand back still counts once.
//
// Recall returns false if the order has gone since it was read. The call then starts again.
func (sh *Shard) Recall(ctx context.Context, key string) (known bool, err error) {
	if !sh.Set.Journal {
		return true, nil
	}
	return Await(ctx, sh.recalls.Add(key, 1))
}

// runRecalls reads only the letters of the reply. [Set.Trace] takes the events.
func (sh *Shard) runRecalls(ctx context.Context, keys []string) ([]bool, error) {
	reply, err := sh.Send(ctx, sh.recallScript(keys))[0].ToMessage()
	if err != nil {
		return nil, err
	}
	letters := Text(items(reply, 1)[0])
	if len(letters) != len(keys) {
		return nil, Unexpected(letters)
	}
	known := make([]bool, len(keys))
	for i := range known {
		known[i] = letters[i] == 'k'
	}
	return known, nil
}

func (sh *Shard) recallScript(keys []string) command.Command {
	return sh.Script(recallScript, append([]string{sh.Keys.State, sh.Keys.Journal}, keys...))
}

// recallBefore returns the command, if any, that recalls the orders which a batch is about to change.
//
// One instance reserves, and another confirms. If the first then dies with Redis, the second
// must hand back the hold too, or the books would get an end without its beginning. A hold
// that ends unsold needs none, since a restore drops such an end. But one that was amended
// does: the books may have it with its old lines, and its end gives back the new ones.
func (sh *Shard) recallBefore(calls []*ChangeCall, verdicts []*verdict) []command.Command {
	if !sh.Set.Journal {
		return nil
	}
	var keys []string
	for _, v := range verdicts {
		if v.Step == nil {
			continue
		}
		unsold := v.Step.Word == record.WordExpired || v.Step.Word == record.WordCancelled
		if unsold && v.before.Amendments == "" {
			continue
		}
		if sh.own.has(max(v.before.Position, v.before.ChangedAt)) {
			continue // this instance made the last change, and recalled the earlier ones then
		}
		for _, i := range v.members {
			keys = append(keys, calls[i].Key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return []command.Command{sh.recallScript(keys)}
}

// ownWrites has the positions of many of the batches that this instance wrote last. One that
// another has pushed out only costs a recall.
type ownWrites [1021]atomic.Int64

func (o *ownWrites) slot(position int64) *atomic.Int64 { return &o[uint64(position)%uint64(len(o))] }

func (o *ownWrites) add(position int64)      { o.slot(position).Store(position) }
func (o *ownWrites) has(position int64) bool { return o.slot(position).Load() == position }

// Remembered tells the shard that this instance's tail has a trace.
func (sh *Shard) Remembered(t Trace) {
	if t.Changed && t.Entry != "" {
		sh.own.add((&record.Fields{Rest: t.Entry}).Int())
	}
}
