package catalog

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/input"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

// firstPause is how long orders wait for a count before they take it for dead. A count
// that was only slow asks for twice as long each time, up to RedisTimeout.
const firstPause = 100 * time.Millisecond

var errOtherOnHand = fmt.Errorf("%w: the count's ID was used for another OnHand", fault.ErrConflict)

// Count has the fields of stock.Count, which describes them.
type Count struct {
	ID, SKU string
	OnHand  int64
}

// Count does the work of stock.Store.Count, which describes it.
//
// It pauses the SKU on every shard, reads what each has sold, and then sets the total on the
// owner, in one script. That script requires the definition of the pause, so no shard has
// sold since it was read. A hold that was confirmed meanwhile counts as sold after the count.
func (c *Catalog) Count(ctx context.Context, count Count) (record.Level, error) {
	if err := cmp.Or(input.Name("the count's ID", count.ID), input.Units("OnHand", count.OnHand)); err != nil {
		return record.Level{}, err
	}
	sku, set, err := c.finder.ForSKU(ctx, count.SKU)
	if err != nil {
		return record.Level{}, err
	}
	earlier, err := set.ShardFor(sku).Earlier(ctx, record.KindCounted, sku, count.ID)
	switch {
	case err != nil:
		return record.Level{}, err
	case earlier != nil && earlier.Lines[0].Units != count.OnHand:
		return record.Level{}, errOtherOnHand
	case earlier != nil:
		return c.Level(ctx, count.SKU)
	}
	if _, err := set.Snapshots(ctx); err != nil { // with a shard down, the pause would be for nothing
		return record.Level{}, err
	}

	t := tally{set: set, sku: sku, id: record.Escape(count.ID), onHand: count.OnHand}
	pause := firstPause
	for range maxRedefinitions {
		word, level, err := t.attempt(ctx, pause)
		if word != shard.AnswerChanged {
			c.supplier.Shortages.Restocked(count.SKU)
			c.changed()
		}
		switch word {
		case shard.AnswerDone:
			transfer.Resume(ctx, set, sku)
			return level, nil
		case shard.AnswerRepeat:
			level, err = c.Level(ctx, count.SKU)
			return level, fault.HalfDone(err)
		case shard.AnswerConflict:
			return record.Level{}, errOtherOnHand
		case shard.AnswerMissing:
			return record.Level{}, shard.UnknownSKU(sku)
		case shard.AnswerChanged:
			pause = min(2*pause, max(c.finder.Config.RedisTimeout, firstPause))
		default:
			return record.Level{}, cmp.Or(err, shard.Unexpected(word))
		}
	}
	return record.Level{}, errRivals
}

// tally is a count with its names escaped.
type tally struct {
	set     *shard.Set
	sku, id string
	onHand  int64
}

// attempt returns the owner's last answer and, if that is done, the level that the count has set.
func (t tally) attempt(ctx context.Context, pause time.Duration) (word string, level record.Level, err error) {
	a, err := t.ask(ctx, record.Millis(pause))
	if err != nil || a.Word != shard.AnswerDone {
		return a.Word, level, fault.TookNothing(err)
	}
	paused := a.Share.Definition
	v := transfer.Publish(ctx, t.set, t.sku, paused)
	if v.Err != nil {
		return "", level, v.Err
	}
	if !v.Agrees(paused) {
		return shard.AnswerChanged, level, nil
	}

	for _, b := range v.Balances {
		level = level.Plus(record.Level{Held: b.Held, Sold: b.Sold})
	}
	level.Available = t.onHand - level.Held
	if level.Units() > record.MaxStocked {
		return "", level, fault.Invalid("SKU %q would have more than 10^15 units in all", record.Unescape(t.sku))
	}
	a, err = t.ask(ctx, record.Millis(t.set.ShardFor(t.sku).KeepRequests()), paused.String(), record.Digits(level.Units()))
	return a.Word, level, err
}

func (t tally) ask(ctx context.Context, step ...string) (shard.Answer, error) {
	owner := t.set.ShardFor(t.sku)
	args := append([]string{t.id, record.Digits(t.onHand)}, step...)
	return owner.Writes.Ask(ctx, owner.SKUScript(shard.CountScript, t.sku, owner.Keys.Count(t.sku, t.id), args...))
}
