package order

import (
	"cmp"
	"context"
	"sync"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

const maxSpentCaps = 10_000

// blocksPerShard sets the size of a block of permits. What the shards leave
// unused in a second is then at most an eighth of the cap.
const blocksPerShard = 8

// permitRequest asks a SKU's owner for permits, for one second of the home's clock.
type permitRequest struct {
	sku     string
	home    *shard.Shard
	second  int64
	rate    int64
	granted int64 // the running total that the home has had
}

type permitGrant struct {
	total int64
	err   error
}

// spentCaps remembers the totals that owners have said are final, so that
// refused orders do not all ask them again.
type spentCaps struct {
	mu     sync.Mutex
	second int64
	totals map[permitRequest]int64 // with granted left at 0
}

func (c *spentCaps) total(r permitRequest) (int64, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r.granted = 0
	total, spent := c.totals[r]
	return total, spent
}

func (c *spentCaps) add(r permitRequest, total int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.second > c.second || len(c.totals) >= maxSpentCaps {
		c.second, c.totals = r.second, map[permitRequest]int64{}
	}
	r.granted = 0
	c.totals[r] = total
}

// permit follows a shard's answer that it has no permit. It returns ErrRateLimit,
// or else the note for the next attempt.
func (b *Book) permit(ctx context.Context, req *transfer.Request, r shard.Reply) ([]shard.Note, error) {
	request := permitRequest{sku: r.SKU, home: req.Home, second: r.At / 1000, rate: r.Rate, granted: r.Granted}
	total, spent := b.spent.total(request)
	if !spent {
		if err := req.Pace(ctx); err != nil {
			return nil, err
		}
		grant, err := shard.Await(ctx, b.permitting.Add(request, 1))
		err = cmp.Or(err, grant.err)
		if err != nil {
			return nil, fault.TookNothing(err)
		}
		total = grant.total
	}
	if total <= r.Granted {
		return nil, r.RateRefusal()
	}
	return []shard.Note{{SKU: r.SKU, Text: "permits " + record.Digits(request.second) + " " + record.Digits(total)}}, nil
}

// runPermits asks once for all who wait on one shard.
func (b *Book) runPermits(ctx context.Context, requests []permitRequest) ([]permitGrant, error) {
	waiting := map[permitRequest]int64{}
	for _, r := range requests {
		waiting[r]++
	}
	calls := map[permitRequest]shard.Call{}
	for r, count := range waiting {
		owner := r.home.Set.ShardFor(r.sku)
		block := max(count, r.rate/int64(blocksPerShard*r.home.Set.Shards))
		calls[r] = owner.Writes.Start(owner.SKUScript(shard.PermitScript, r.sku, owner.Keys.Permits(r.sku, record.Digits(r.second)),
			record.Digits(r.home.Index), record.Digits(r.granted), record.Digits(block)))
	}
	grants := make([]permitGrant, len(requests))
	for i, r := range requests {
		a, err := calls[r].Answer(ctx)
		total, _ := a.More.AsInt64()
		if a.Word == shard.AnswerSpent {
			b.spent.add(r, total)
		}
		grants[i] = permitGrant{total, err}
	}
	return grants, nil
}
