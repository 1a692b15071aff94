package restore

import (
	"context"
	"errors"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Reopen does the work of stock.Store.Reopen, which describes it.
func Reopen(ctx context.Context, finder *shard.Finder) error {
	set, err := finder.Verify(ctx)
	if errors.Is(err, shard.ErrNoStore) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = untilWhole(ctx, finder, set, func(ctx context.Context, r *restoration) error { return r.reopen(ctx) })
	return err
}

// reopen keeps each closed shard's orders and journal, and makes a wiped one empty.
//
// Putting the old state back would not do. A closed shard may have forgotten that it gave
// units to another, and would sell them a second time. So its available units are
// worked out as in a restore: what was stocked, less what is anywhere else.
func (r *restoration) reopen(ctx context.Context) error {
	if err := r.fence(ctx); err != nil {
		return err
	}
	r.histories = map[*shard.Shard]*history{}
	for _, sh := range r.lost {
		r.histories[sh] = newHistory()
	}
	err := shard.InParallel(r.lost, func(sh *shard.Shard) error {
		if r.closed[sh.Index].ID != r.ID {
			r.closed[sh.Index] = record.ShardState{Identity: r.Identity}
			return r.purge(ctx, sh)
		}
		return r.readShares(ctx, sh)
	})
	if err != nil {
		return err
	}
	out, err := r.rebuild(ctx)
	if err != nil {
		return err
	}
	if err := shard.InParallel(r.lost, func(sh *shard.Shard) error { return r.replaceShares(ctx, sh, out) }); err != nil {
		return err
	}
	r.lost[0].Config.Logger.WarnContext(ctx, "lost shards were reopened with what Redis has", "shards", len(r.lost))
	return r.finish(ctx, out)
}

// readShares takes a closed shard's shares for its history.
func (r *restoration) readShares(ctx context.Context, sh *shard.Shard) error {
	h := r.histories[sh]
	h.position = r.closed[sh.Index].Position
	return eachPage(ctx, sh, func(skus []string) error {
		keys := make([]string, len(skus))
		for i, sku := range skus {
			keys[i] = sh.Keys.Share(sku)
		}
		reply, err := sh.Reads.Do(ctx, command.Command{Name: "MGET", Keys: keys})
		if err != nil {
			return err
		}
		for i, raw := range shard.Texts(reply) {
			s, err := record.ParseShare(raw)
			if err != nil {
				return err
			}
			level := record.Level{Available: s.Stocked - s.Held - s.Sold, Held: s.Held, Sold: s.Sold}
			h.skus[skus[i]] = &skuHistory{definition: s.Definition, level: level, since: s.Since, held: s.Held, listed: true}
		}
		return nil
	})
}

// replaceShares writes the shares, and opens the shard. The running totals of its
// transfers belong to its old epoch, and go.
func (r *restoration) replaceShares(ctx context.Context, sh *shard.Shard, out *rebuilt) error {
	w, k, h := r.writer(ctx, sh), &sh.Keys, r.histories[sh]
	for sku, past := range h.skus {
		if !past.listed {
			continue
		}
		w.add("UNLINK", k.Transfers(sku))
		s, stays := out.shares[sh][sku]
		if s.Generation != past.definition.Generation {
			w.add("UNLINK", k.Buyers(sku))
		}
		if !stays {
			w.add("UNLINK", k.Share(sku))
			w.add("ZREM", k.Catalog, record.RoleOwner+sku, record.RoleCopy+sku)
		}
	}
	r.writeShares(w, sh, out)
	return r.open(w, sh, r.closed[sh.Index], nil)
}
