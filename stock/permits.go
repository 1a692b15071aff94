package stock

import (
	"cmp"
	"context"
	"sync"
)

// blocksPerShard sets the size of a block of permits. What the shards leave
// unused in a second is then at most an eighth of the cap.
const blocksPerShard = 8

// permitRequest asks a SKU's origin for permits, for one second of the home's clock.
type permitRequest struct {
	sku     string
	home    *shard
	second  int64
	rate    int64
	granted int64 // the running total that the home has had
}

type permitGrant struct {
	total int64
	err   error
}

// spentCaps remembers the totals that origins have said are final, so that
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
	if r.second > c.second || len(c.totals) >= maxShortages {
		c.second, c.totals = r.second, map[permitRequest]int64{}
	}
	r.granted = 0
	c.totals[r] = total
}

// permit follows a shard's word that it has no permit. It returns ErrRateLimit,
// or else the note for the next attempt.
func (g *gathering) permit(ctx context.Context, r reply) ([]note, error) {
	request := permitRequest{sku: r.sku, home: g.home, second: r.at / 1000, rate: r.rate, granted: r.granted}
	total, spent := g.store.spent.total(request)
	if !spent {
		if err := g.round(ctx); err != nil {
			return nil, err
		}
		grant, err := await(ctx, g.store.permitting.Add(request, 1))
		if err = cmp.Or(err, grant.err); err != nil {
			return nil, tookNothing(err)
		}
		total = grant.total
	}
	if total <= r.granted {
		return nil, r.rateRefusal()
	}
	return []note{{r.sku, "permits " + digits(request.second) + " " + digits(total)}}, nil
}

// runPermits asks once for all who wait on one shard.
func (s *Store) runPermits(ctx context.Context, requests []permitRequest) ([]permitGrant, error) {
	waiting := map[permitRequest]int64{}
	for _, r := range requests {
		waiting[r]++
	}
	calls := map[permitRequest]sent{}
	for r, count := range waiting {
		origin := r.home.site.shardFor(r.sku)
		block := max(count, r.rate/int64(blocksPerShard*r.home.site.shards))
		calls[r] = origin.writes.start(origin.skuCall(permitScript, r.sku, origin.keys.permits(r.sku, digits(r.second)),
			digits(r.home.index), digits(r.granted), digits(block)))
	}
	grants := make([]permitGrant, len(requests))
	for i, r := range requests {
		a, err := calls[r].answer(ctx)
		total, _ := a.more.AsInt64()
		if a.word == answerSpent {
			s.spent.add(r, total)
		}
		grants[i] = permitGrant{total, err}
	}
	return grants, nil
}
