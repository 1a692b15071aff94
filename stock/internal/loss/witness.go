package loss

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// followEvery is how often a Witness looks how far the consumers have got.
const followEvery = time.Second

// Witness remembers what one instance has written, and speaks up if Redis forgets it.
type Witness struct {
	// HandedBack counts the events that it has stored beside closed shards.
	HandedBack atomic.Int64

	finder *shard.Finder
	shards [record.MaxShards]delivery
}

// delivery is how far all consumers have got on one shard.
type delivery struct {
	upTo    atomic.Int64 // a position
	pending atomic.Bool  // this instance may have written events after it
}

// NewWitness returns a Witness. The caller enrols it, and runs FollowConsumers.
func NewWitness(finder *shard.Finder) *Witness { return &Witness{finder: finder} }

// Remember returns a command's trace as "<shard> <changed> <saw> <entry>", or "" if
// losing the command would do no harm.
func (w *Witness) Remember(c *command.Command, reply *rueidis.RedisResult) string {
	set := w.finder.Found()
	if set == nil {
		return ""
	}
	t := set.Trace(c, reply)
	if !t.Changed && t.Saw == 0 && t.Entry == "" {
		return ""
	}
	if t.Entry != "" {
		w.shards[t.Shard].pending.Store(true)
		set.All[t.Shard].Remembered(t)
	}
	return record.Digits(t.Shard) + " " + record.Flag(t.Changed) + " " + record.Digits(t.Saw) + " " + t.Entry
}

// recall undoes Remember.
func recall(memo string) shard.Trace {
	words := record.Fields{Rest: memo}
	t := shard.Trace{Shard: int(words.Int()), Changed: words.Int() == 1, Saw: words.Int()}
	t.Entry = words.Rest
	return t
}

// FollowConsumers keeps track of the events that every consumer has had, so that they
// are not handed back and delivered again. It runs until the store is closed.
func (w *Witness) FollowConsumers() {
	ctx := w.finder.Service.Closing
	for service.Sleep(ctx, followEvery) {
		set := w.finder.Found()
		if set == nil {
			continue
		}
		for _, sh := range set.All {
			d := &w.shards[sh.Index]
			if d.pending.Swap(false) && !d.advance(ctx, sh) {
				d.pending.Store(true)
			}
		}
	}
}

// advance reports whether the consumers have had everything. If it fails, more is handed back.
//
// An instance that was frozen can wake after a wipe and a restore, and find a journal that
// begins after its own lost events. It must not take those for delivered. So the reading
// goes as a write, whose count shows the loss and fails it.
func (d *delivery) advance(ctx context.Context, sh *shard.Shard) bool {
	upTo, all := Delivered(ctx, sh, sh.Writes)
	if upTo > 0 {
		d.upTo.Store(upTo)
	}
	return all
}

// Delivered returns the position up to which the shard's journal has no events left, and
// whether it is empty. The position is 0 if that cannot be read.
func Delivered(ctx context.Context, sh *shard.Shard, lane shard.Lane) (upTo int64, all bool) {
	reply, err := lane.Do(ctx, oldestScript.Call([]string{sh.Keys.State, sh.Keys.Journal}))
	parts := shard.Texts(reply)
	if err != nil || len(parts) != 2 {
		return 0, false
	}
	state, err := record.ParseShard(parts[0])
	if err != nil || state.Status != record.StatusOpen {
		return 0, false
	}
	if parts[1] == "" {
		return state.Position, true
	}
	oldest := record.Fields{Rest: parts[1]}
	return oldest.Int() - 1, false
}
