package order

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

const (
	maxSpentCaps = 10_000
	// blocksPerShard sets the size of a block of permits. What shards that fall quiet
	// leave unused is then at most an eighth of the cap.
	blocksPerShard = 8

	// A permit counts against the cap for a second longer than it lives, so it lives briefly.
	// Its life, in milliseconds, doubles each time that an order was too slow to use one.
	permitLife      = 50
	permitDoublings = 5
	// permitTick rounds the lapses, so that requests of about the same time share a block.
	permitTick = 25
)

// permitter is one shard's part in the cap of one SKU.
type permitter struct {
	sku  string
	home *shard.Shard
	rate int64
}

// permitBlock names the permits of a shard that lapse at one time.
type permitBlock struct {
	permitter
	lapse int64
}

// permitRequest asks a SKU's owner for permits. Its times are on the home's clock.
type permitRequest struct {
	permitBlock
	at  int64
	had record.Permits
}

type permitGrant struct {
	lapse, total int64
	freeAt       int64 // when the oldest permits no longer count
	err          error
}

// spentCaps remembers the grants with which owners reached a cap, so that
// refused orders do not all ask them again.
type spentCaps struct {
	mu     sync.Mutex
	grants map[permitter]permitGrant
}

func (c *spentCaps) get(p permitter, now int64) (permitGrant, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	grant := c.grants[p]
	return grant, now < min(grant.lapse, grant.freeAt)
}

func (c *spentCaps) set(p permitter, grant permitGrant) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.grants == nil || len(c.grants) >= maxSpentCaps {
		c.grants = map[permitter]permitGrant{}
	}
	c.grants[p] = grant
}

// permitsTried is what one order has had of permits.
type permitsTried struct {
	lapse  int64 // of the last that it brought
	lapsed int   // how often they ran out before it could use one
}

// permit follows a shard's answer that it has no permit. It returns ErrRateLimit,
// or else the note for the next attempt.
func (b *Book) permit(ctx context.Context, req *transfer.Request, r *shard.Reply, tried *permitsTried) ([]shard.Note, error) {
	p := permitter{sku: r.SKU, home: req.Home, rate: r.Rate}
	grant, spent := b.spent.get(p, r.At)
	if tried.lapse != 0 && tried.lapse <= r.At {
		tried.lapsed, spent = tried.lapsed+1, false // the owner takes back what lapsed unused
	}
	if !spent {
		if err := req.Pace(ctx); err != nil {
			return nil, err
		}
		lapse := (r.At/permitTick+1)*permitTick + permitLife<<min(tried.lapsed, permitDoublings)
		var err error
		grant, err = shard.Await(ctx, b.permitting.Add(permitRequest{permitBlock{p, lapse}, r.At, r.Permits}, 1))
		err = cmp.Or(err, grant.err)
		if err != nil {
			return nil, fault.TookNothing(err)
		}
	}
	if grant.total <= r.Permits.Granted(grant.lapse) {
		wait := time.Duration(max(grant.freeAt-r.At, 1)) * time.Millisecond
		return nil, &fault.Refusal{Reason: fault.ErrRateLimit, SKU: record.Unescape(r.SKU), Limit: r.Rate, RetryAfter: wait}
	}
	tried.lapse = grant.lapse
	return []shard.Note{{SKU: r.SKU, Text: "permits " + record.Digits(grant.lapse) + " " + record.Digits(grant.total)}}, nil
}

// runPermits asks once for all who wait for one block.
func (b *Book) runPermits(ctx context.Context, requests []permitRequest) ([]permitGrant, error) {
	waiting, latest := map[permitBlock]int64{}, map[permitBlock]permitRequest{}
	for _, r := range requests {
		waiting[r.permitBlock]++
		other, seen := latest[r.permitBlock]
		if !seen || cmp.Or(cmp.Compare(r.had.Granted(r.lapse), other.had.Granted(r.lapse)), cmp.Compare(r.at, other.at)) > 0 {
			latest[r.permitBlock] = r
		}
	}
	calls := map[permitBlock]shard.Call{}
	for block, r := range latest {
		owner := r.home.Set.ShardFor(r.sku)
		wanted := r.had.Granted(r.lapse) + max(waiting[block], r.rate/int64(blocksPerShard*r.home.Set.Shards))
		calls[block] = owner.Writes.Start(owner.SKUScript(shard.PermitScript, r.sku, owner.Keys.Permits(r.sku),
			record.Digits(r.home.Index), record.Digits(r.at), string(r.had), record.Digits(r.lapse), record.Digits(wanted)))
	}
	granted := map[permitBlock]permitGrant{}
	for block, call := range calls {
		a, err := call.Answer(ctx)
		more := record.Fields{Rest: shard.Text(a.More)}
		granted[block] = permitGrant{lapse: block.lapse, total: more.Int(), freeAt: latest[block].at + more.Int(), err: err}
		if a.Word == shard.AnswerSpent {
			b.spent.set(block.permitter, granted[block])
		}
	}
	grants := make([]permitGrant, len(requests))
	for i, r := range requests {
		grants[i] = granted[r.permitBlock]
	}
	return grants, nil
}
