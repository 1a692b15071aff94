package stock

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// rebuilt is the lost shards' shares, ready to be written.
type rebuilt struct {
	mu       sync.Mutex
	shares   map[*shard]map[string]share
	events   map[*shard][]string // that the database never got, and survivors tell of
	indebted []string            // SKUs of which the survivors have more than is left
}

// rebuild works out the lost shares of every SKU that the database or a survivor knows.
func (r *restoration) rebuild(ctx context.Context) (*rebuilt, error) {
	out := &rebuilt{shares: map[*shard]map[string]share{}, events: map[*shard][]string{}}
	skus := map[string]bool{}
	for sh, h := range r.histories {
		out.shares[sh] = map[string]share{}
		for sku := range h.skus {
			skus[sku] = true
		}
	}
	for _, sh := range r.survivors {
		for _, role := range []string{roleOrigin, roleCopy} {
			err := sh.list(ctx, role, func(page []string) error {
				for _, sku := range page {
					skus[sku] = true
				}
				return nil
			})
			if err != nil {
				return nil, err
			}
		}
	}

	return out, inParallel(slices.Collect(maps.Keys(skus)), func(sku string) error {
		var holdings []*holding
		for _, sh := range r.survivors {
			a, err := sh.writes.ask(ctx, sh.skuCall(inspectScript, sku, "", ""))
			if err != nil {
				return err
			}
			holdings = append(holdings, newHolding(sh, a))
		}
		out.mu.Lock()
		defer out.mu.Unlock()
		r.rebuildSKU(&survey{sku: sku, holdings: holdings}, out)
		return nil
	})
}

// rebuildSKU gives the lost shards what the database says they held and sold, and
// one of them all units that are nowhere else.
//
// The survivors go on selling meanwhile. That is no harm, because each one's term
// in the sums below is the same whenever it is read: orders move units between its
// columns, and transfers with the lost shards are fenced off.
func (r *restoration) rebuildSKU(v *survey, out *rebuilt) {
	origin := r.shardFor(v.sku)
	d, stocked := r.define(v, origin, out)
	if !d.present() {
		return
	}
	unplaced, exportedToLost := stocked, int64(0)
	for _, h := range v.holdings {
		if !h.present() || h.generation != d.generation {
			continue
		}
		var toSurvivors int64
		for _, other := range v.holdings {
			toSurvivors += h.sentTo(other) - h.receivedFrom(other)
		}
		unplaced -= h.available + h.held + h.sold + toSurvivors
		exportedToLost += h.exported - toSurvivors
	}

	for _, sh := range r.lost {
		past := r.histories[sh].sku(v.sku)
		s := share{definition: d, held: past.held, sold: max(past.level.Sold, 0), since: past.since}
		if sh == origin {
			s.stocked = stocked
		}
		unplaced -= s.held + s.sold
		out.shares[sh][v.sku] = s
	}
	keeper := r.lost[shardOf(v.sku, len(r.lost))]
	if r.histories[origin] != nil {
		keeper = origin
	}
	s := out.shares[keeper][v.sku]
	s.available, s.exported = unplaced, -exportedToLost
	out.shares[keeper][v.sku] = s
	if unplaced < 0 {
		out.indebted = append(out.indebted, v.sku)
	}
}

// define returns a SKU's definition, and the units that it was stocked with. If
// the origin is lost, a survivor's copy may be newer than the database's.
func (r *restoration) define(v *survey, origin *shard, out *rebuilt) (definition, int64) {
	if h := v.on(origin); h != nil {
		return h.definition, h.stocked
	}
	past := r.histories[origin].sku(v.sku)
	known := past.definition
	d := known
	for _, h := range v.holdings {
		if h.newer(d) && (h.present() || known.present()) {
			d = h.definition
		}
	}
	if d.phase == "" && slices.ContainsFunc(r.lost, func(sh *shard) bool { return r.histories[sh].sku(v.sku).level != Level{} }) {
		d = definition{generation: r.incarnations[origin.index], version: 1, phase: phaseUnstocked, item: Item{}.text()}
	}
	if d.phase == phaseUnstocked {
		return d, 0
	}
	if d.phase == phaseGone || d.phase == phaseDoomed {
		d.phase, d.deleteAt = phaseDoomed, 1 // a sweeper finishes the Delete
	}
	emit := func(format string, args ...any) {
		out.events[origin] = append(out.events[origin], v.sku+" "+fmt.Sprintf(format, args...))
	}

	if d.generation != known.generation {
		if past.level != (Level{}) && known.present() {
			emit("deleted %d %d %d", past.level.units(), past.level.Held, past.level.Sold)
			*past = skuHistory{since: r.histories[origin].position}
		}
		first, _, _ := strings.Cut(d.item, ":")
		units := (&fields{rest: first}).int()
		emit("created %d %v", units, d)
		return d, past.level.units() + units
	}
	if d.newer(known) {
		emit("defined %v", d)
	}
	return d, past.level.units()
}
