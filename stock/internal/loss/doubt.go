package loss

import (
	"context"

	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// maxDoubts bounds a shard's doubts, which only a restore takes away.
const maxDoubts = 100

// Doubt is a span of positions in which a shard has no events. It is noted after a restart,
// or a failover with an instance missing, when no instance can say whether it once had some.
// Selling goes on, but a database with an event in the span proves a loss.
type Doubt struct {
	after, until int64
	stored       string
}

// Covers reports whether a position lies in the span.
func (d Doubt) Covers(position int64) bool { return position > d.after && position <= d.until }

func (r Remains) noteDoubt(ctx context.Context) error {
	_, err := r.shard.Reads.Urgent().Do(ctx, doubtScript.Call([]string{r.shard.Keys.State, r.Doubts}, record.Digits(maxDoubts)))
	return err
}

// Audit closes the shard if a ledger's database proves a loss, and reports whether it did.
func (r Remains) Audit(ctx context.Context) (closed bool, err error) {
	sh := r.shard
	if sh.Archive() == nil {
		return false, nil
	}
	proven, err := sh.Archive().ProvesLoss(ctx, sh)
	if err != nil || !proven {
		return false, err
	}
	sh.Config.Logger.ErrorContext(ctx, "a shard is closed because the database has changes that Redis lost", "shard", sh.Index)
	return true, r.Close(ctx)
}

// ReadDoubts returns the shard's doubts.
func (r Remains) ReadDoubts(ctx context.Context) ([]Doubt, error) {
	reply, err := r.shard.Reads.Do(ctx, shard.Plain("ZRANGEBYSCORE", r.Doubts, "0", "0"))
	if err != nil {
		return nil, err
	}
	var doubts []Doubt
	for _, stored := range shard.Texts(reply) {
		words := record.Fields{Rest: stored}
		until := words.Int()
		state, err := record.ParseShard(words.Rest)
		if err != nil {
			return nil, err
		}
		doubts = append(doubts, Doubt{after: state.Position, until: until, stored: stored})
	}
	return doubts, nil
}

// Dismiss removes a doubt that the database did not bear out.
func (r Remains) Dismiss(ctx context.Context, d Doubt) error {
	_, err := r.shard.Reads.Do(ctx, shard.Plain("ZREM", r.Doubts, d.stored))
	return err
}
