package transfer

import (
	"cmp"
	"context"
	"time"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// inspectPatience is how long a fetch waits for a slow shard when the others have enough.
const inspectPatience = 100 * time.Millisecond

// search reads a SKU on a growing number of shards, each of them once.
type search struct {
	set   *shard.Set
	sku   string
	calls map[*shard.Shard]shard.Call
}

// newSearch asks the SKU's owner, and the shards that have the demands.
func newSearch(demands []demand) search {
	s := search{demands[0].home.Set, demands[0].sku, map[*shard.Shard]shard.Call{}}
	s.ask(s.set.ShardFor(s.sku))
	for _, d := range demands {
		s.ask(d.home)
	}
	return s
}

// Inspect reads a SKU on every shard.
func Inspect(ctx context.Context, set *shard.Set, sku string) *View {
	s := search{set, sku, map[*shard.Shard]shard.Call{}}
	s.ask(set.All...)
	return s.await(ctx)
}

// startInspect asks a shard. A definition, unless it is empty, replaces an older one.
func startInspect(sh *shard.Shard, sku, definition string) shard.Call {
	return sh.Writes.Start(sh.SKUScript(shard.InspectScript, sku, "", definition))
}

func (s search) ask(shards ...*shard.Shard) {
	for _, sh := range shards {
		if _, asked := s.calls[sh]; !asked {
			s.calls[sh] = startInspect(sh, s.sku, "")
		}
	}
}

// await returns the shards that were asked, in the order of their indexes.
func (s search) await(ctx context.Context) *View {
	v := &View{SKU: s.sku}
	for _, sh := range s.set.All {
		call, asked := s.calls[sh]
		if !asked {
			continue
		}
		if !call.Ready(ctx) {
			v.Err = cmp.Or(v.Err, fault.Ended(ctx))
			continue
		}
		a, err := call.Answer(ctx)
		if err != nil {
			v.Err = cmp.Or(v.Err, fault.TookNothing(err))
			continue
		}
		v.Balances = append(v.Balances, NewBalance(sh, a))
	}
	return v
}

// awaitBriefly is await without the shards that are slow.
func (s search) awaitBriefly(ctx context.Context) *View {
	ctx, cancel := context.WithTimeout(ctx, inspectPatience)
	defer cancel()
	return s.await(ctx)
}
