package transfer

import (
	"cmp"
	"context"
	"slices"

	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// plan decides where a SKU's units go.
type plan struct {
	view  *View
	spare map[*Balance]int64 // what a shard has or is due, less what is wanted there
	ages  map[*Balance]int64 // of the oldest caller that waits there
	total int64              // the sum of spare
}

func newPlan(v *View) *plan {
	p := &plan{view: v, spare: map[*Balance]int64{}, ages: map[*Balance]int64{}}
	for _, b := range v.Balances {
		if b.Present() {
			due, _ := v.inbound(b)
			p.spare[b], p.ages[b] = b.Available+due+v.overdraftOf(b), noClaim
			p.total += p.spare[b]
		}
	}
	return p
}

// want books units for a caller on a shard, if the shards have that many left.
func (p *plan) want(home *Balance, units, age int64) {
	if _, present := p.spare[home]; present && units <= p.total {
		p.spare[home] -= units
		p.total -= units
		p.ages[home] = min(p.ages[home], age)
	}
}

// moves covers each shard's want, or debt, from those with most to spare. So that
// a busy shard seldom has to ask again, the owner gives at least the shard's allotment,
// and any other donor half of what it can spare.
func (p *plan) moves() []move {
	var moves []move
	owner := p.view.owner()
	donors := slices.Clone(p.view.Balances)
	for _, to := range p.view.Balances {
		if p.spare[to] >= 0 {
			continue
		}
		slices.SortStableFunc(donors, func(a, b *Balance) int { return cmp.Compare(p.spare[b], p.spare[a]) })
		for _, from := range donors {
			if p.spare[to] >= 0 || p.spare[from] <= 0 {
				break
			}
			ample := min(p.spare[from]/2, record.MaxUnits)
			if from == owner {
				ample = min(ample, allotment(owner, to))
			}
			units := max(min(-p.spare[to], p.spare[from]), ample)
			moves = append(moves, move{from, to, units, p.ages[to]})
			p.spare[from] -= units
			p.spare[to] += units
		}
	}
	return moves
}

// allotment is how many of the owner's units a shard is likely to sell: the same part of
// them as its orders have had of the units that are gone. A shard with few orders gets
// half an even share, so the owner keeps units for the shards that turn out busiest.
func allotment(owner, to *Balance) int64 {
	taken := to.Held + to.Sold
	gone := max(owner.Stocked-owner.Available, taken, 1)
	least := owner.Available / int64(2*owner.shard.Set.Shards)
	return max(min(max(portion(owner.Available, taken, gone), least), record.MaxUnits), 0)
}

// covers reports whether the shards in the view can meet all these demands.
func (v *View) covers(demands []demand) bool {
	total := newPlan(v).total
	for _, d := range demands {
		total -= d.units
	}
	return total >= 0 && v.Err == nil && !v.paused()
}

// forgotten returns empty moves that debit a donor again where its receiver has
// had more than it remembers sending, as after a failover. A view taken
// during a transfer can look like that too, and the move then does nothing.
func (v *View) forgotten() []move {
	var moves []move
	for _, to := range v.Balances {
		for _, from := range v.Balances {
			if to.ReceivedFrom(from) > from.SentTo(to) && from.Present() {
				moves = append(moves, move{from, to, 0, noClaim})
			}
		}
	}
	return moves
}

// Rebalance finishes a SKU's transfers, debits donors that forgot one, and covers
// shards that owe units, which would otherwise be sold elsewhere.
func Rebalance(ctx context.Context, set *shard.Set, sku string) error {
	v := Inspect(ctx, set, sku)
	if lapses := v.forgotten(); len(lapses) > 0 {
		if err := v.send(ctx, lapses); err != nil {
			return err
		}
		v = Inspect(ctx, set, sku)
	}
	v.finishCopies(ctx)
	sendErr := v.send(ctx, newPlan(v).moves())
	deliverErr := v.deliver(ctx)
	return cmp.Or(sendErr, deliverErr, v.Err)
}
