package restore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

// rebuilt is the lost shards' shares, ready to be written.
type rebuilt struct {
	mu       sync.Mutex
	shares   map[*shard.Shard]map[string]record.Share
	events   map[*shard.Shard][]string // that the database never got, and survivors tell of
	indebted []string                  // SKUs of which the survivors have more than is left
}

// rebuild works out the lost shares of every SKU that the database or a survivor knows.
func (r *restoration) rebuild(ctx context.Context) (*rebuilt, error) {
	out := &rebuilt{shares: map[*shard.Shard]map[string]record.Share{}, events: map[*shard.Shard][]string{}}
	skus := map[string]bool{}
	for sh, h := range r.histories {
		out.shares[sh] = map[string]record.Share{}
		for sku := range h.skus {
			skus[sku] = true
		}
	}
	for _, sh := range r.survivors {
		err := eachPage(ctx, sh, func(page []string) error {
			for _, sku := range page {
				skus[sku] = true
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}

	return out, shard.InParallel(slices.Collect(maps.Keys(skus)), func(sku string) error {
		var balances []*transfer.Balance
		for _, sh := range r.survivors {
			a, err := sh.Writes.Ask(ctx, sh.SKUScript(shard.InspectScript, sku, "", ""))
			if err != nil {
				return err
			}
			balances = append(balances, transfer.NewBalance(sh, a))
		}
		out.mu.Lock()
		defer out.mu.Unlock()
		r.rebuildSKU(&transfer.View{SKU: sku, Balances: balances}, out)
		return nil
	})
}

// eachPage lists the SKUs of which a shard has a share.
func eachPage(ctx context.Context, sh *shard.Shard, visit func(skus []string) error) error {
	if err := sh.List(ctx, record.RoleOwner, visit); err != nil {
		return err
	}
	return sh.List(ctx, record.RoleCopy, visit)
}

// rebuildSKU gives the lost shards what the database says they held and sold, and
// one of them all units that are nowhere else.
//
// The survivors go on selling meanwhile. That is no harm, because each one's term
// in the sums below is the same whenever it is read: orders move units between its
// columns, and transfers with the lost shards are fenced off.
func (r *restoration) rebuildSKU(v *transfer.View, out *rebuilt) {
	owner := r.ShardFor(v.SKU)
	d, stocked := r.define(v, owner, out)
	if !d.Present() {
		if h := r.histories[owner]; h != nil && h.sku(v.SKU).buried.Phase != "" {
			d = h.sku(v.SKU).buried
			d.Phase = record.PhaseGone
			out.shares[owner][v.SKU] = record.Share{Definition: d}
		}
		return
	}
	unplaced, exportedToLost := stocked, int64(0)
	for _, b := range v.Balances {
		if !b.Present() || b.Generation != d.Generation {
			continue
		}
		var toSurvivors int64
		for _, other := range v.Balances {
			toSurvivors += b.SentTo(other) - b.ReceivedFrom(other)
		}
		unplaced -= b.Available + b.Held + b.Sold + toSurvivors
		exportedToLost += b.Exported - toSurvivors
	}

	for _, sh := range r.lost {
		past := r.histories[sh].sku(v.SKU)
		s := record.Share{Definition: d, Held: past.held, Sold: max(past.level.Sold, 0), Since: past.since}
		if past.listed && past.definition.Generation != d.Generation {
			s = record.Share{Definition: d, Since: r.histories[sh].position}
		}
		if sh == owner {
			s.Stocked = stocked
		}
		unplaced -= s.Held + s.Sold
		out.shares[sh][v.SKU] = s
	}
	keeper := r.lost[record.ShardOf(v.SKU, len(r.lost))]
	if r.histories[owner] != nil {
		keeper = owner
	}
	s := out.shares[keeper][v.SKU]
	s.Available, s.Exported = unplaced, -exportedToLost
	out.shares[keeper][v.SKU] = s
	if unplaced < 0 {
		out.indebted = append(out.indebted, v.SKU)
	}

	// A shard that had no part in the SKU gets no copy, since the owner may not know of it.
	for _, sh := range r.lost {
		s, past := out.shares[sh][v.SKU], r.histories[sh].sku(v.SKU)
		if sh != owner && s.Level() == (record.Level{}) && s.Exported == 0 && len(past.bought) == 0 {
			delete(out.shares[sh], v.SKU)
		}
	}
}

// define returns a SKU's definition, and the units that it was stocked with. If
// the owner is lost, a survivor's copy may be newer than the database's.
func (r *restoration) define(v *transfer.View, owner *shard.Shard, out *rebuilt) (record.Definition, int64) {
	if b := v.On(owner); b != nil {
		return b.Definition, b.Stocked
	}
	past := r.histories[owner].sku(v.SKU)
	known := past.definition
	d := known
	for _, b := range v.Balances {
		if b.Newer(d) && (b.Present() || known.Present()) {
			d = b.Definition
		}
	}
	if d.Phase == "" && slices.ContainsFunc(r.lost, func(sh *shard.Shard) bool { return r.histories[sh].sku(v.SKU).level != record.Level{} }) {
		d = record.Definition{Generation: r.epochs[owner.Index], Version: 1, Phase: record.PhaseUnstocked, Item: record.Item{}.Text()}
	}
	if d.Phase == record.PhaseUnstocked {
		return d, 0
	}
	if d.Phase == record.PhaseGone || d.Phase == record.PhaseDoomed {
		d.Phase, d.DeleteAt = record.PhaseDoomed, 1 // a sweeper finishes the Delete
	}
	if d.BackorderLimit() > 0 && !d.Paused() { // it may have gone below zero, which has no event of its own
		d = d.Pause()
	}
	emit := func(format string, args ...any) {
		out.events[owner] = append(out.events[owner], v.SKU+" "+fmt.Sprintf(format, args...))
	}

	if d.Generation != known.Generation {
		if past.level != (record.Level{}) && known.Present() {
			emit("deleted %d %d %d", past.level.Units(), past.level.Held, past.level.Sold)
			*past = skuHistory{since: r.histories[owner].position, listed: past.listed}
		}
		first, _, _ := strings.Cut(d.Item, ":")
		units := (&record.Fields{Rest: first}).Int()
		emit("created %d %v", units, d)
		return d, past.level.Units() + units
	}
	if d.Newer(known) {
		emit("defined %v", d)
	}
	return d, past.level.Units()
}
