package stock

import (
	"cmp"
	"context"
	"slices"
)

// plan decides where a SKU's units go.
type plan struct {
	survey *survey
	spare  map[*holding]int64 // what a shard has or is due, less what is wanted there
	ages   map[*holding]int64 // of the oldest caller that waits there
	total  int64              // the sum of spare
}

func newPlan(v *survey) *plan {
	p := &plan{survey: v, spare: map[*holding]int64{}, ages: map[*holding]int64{}}
	for _, h := range v.holdings {
		if h.present() {
			due, _ := v.inbound(h)
			p.spare[h], p.ages[h] = h.available+due, noClaim
			p.total += p.spare[h]
		}
	}
	return p
}

// want books units for a caller on a shard, if the shards have that many left.
func (p *plan) want(home *holding, units, age int64) {
	if _, present := p.spare[home]; present && units <= p.total {
		p.spare[home] -= units
		p.total -= units
		p.ages[home] = min(p.ages[home], age)
	}
}

// moves covers each shard's want, or debt, from those with most to spare. A donor
// gives at least half of that, so that a busy shard seldom has to ask again.
func (p *plan) moves() []move {
	var moves []move
	donors := slices.Clone(p.survey.holdings)
	for _, to := range p.survey.holdings {
		if p.spare[to] >= 0 {
			continue
		}
		slices.SortStableFunc(donors, func(a, b *holding) int { return cmp.Compare(p.spare[b], p.spare[a]) })
		for _, from := range donors {
			if p.spare[to] >= 0 || p.spare[from] <= 0 {
				break
			}
			units := max(min(-p.spare[to], p.spare[from]), min(p.spare[from]/2, maxUnits))
			moves = append(moves, move{from, to, units, p.ages[to]})
			p.spare[from] -= units
			p.spare[to] += units
		}
	}
	return moves
}

// forgotten returns empty moves that debit a donor again where its receiver has
// had more than it remembers sending, as after a failover. A survey taken
// during a transfer can look like that too, and the move then does nothing.
func (v *survey) forgotten() []move {
	var moves []move
	for _, to := range v.holdings {
		for _, from := range v.holdings {
			if to.receivedFrom(from) > from.sentTo(to) && from.present() {
				moves = append(moves, move{from, to, 0, noClaim})
			}
		}
	}
	return moves
}

// tidy finishes a SKU's transfers, debits donors that forgot one, and covers
// shards that owe units, which would otherwise be sold elsewhere.
func (at *site) tidy(ctx context.Context, sku string) error {
	v := at.survey(ctx, sku, "")
	if lapses := v.forgotten(); len(lapses) > 0 {
		if err := v.send(ctx, lapses); err != nil {
			return err
		}
		v = at.survey(ctx, sku, "")
	}
	return cmp.Or(v.send(ctx, newPlan(v).moves()), v.deliver(ctx), v.err)
}
