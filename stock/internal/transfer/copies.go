package transfer

import (
	"cmp"
	"context"
	"slices"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Publish hands a definition that the owner has taken to every shard that has a copy of
// the SKU, or is about to get one. It returns each shard as it was once it had the definition.
//
// A first copy can be on its way while the definition changes: a caller reads the old
// one from the owner, Publish finds nothing on the caller's shard, and then the old one
// arrives there and stays. So the owner lists a shard in the same step in which it hands
// out a definition for it. Either that step came after the change and handed out the new
// definition, or Publish finds the shard listed, and the late copy finds a newer one.
func Publish(ctx context.Context, set *shard.Set, sku string, d record.Definition) *View {
	v := Inspect(ctx, set, sku)
	owner := v.owner()
	v.define(ctx, d, func(b *Balance) bool {
		return b.Present() || owner != nil && (owner.lists(b) || !shard.KnowsCopies(owner.Share, owner.epoch))
	})
	return v
}

// Everywhere gives every shard a copy of a SKU, or finds it unknown.
func Everywhere(ctx context.Context, set *shard.Set, sku string) error {
	v := Inspect(ctx, set, sku)
	if v.Err != nil {
		return v.Err
	}
	owner := v.owner()
	if !owner.Exists() {
		return shard.UnknownSKU(sku)
	}
	var moves []move
	for _, b := range v.Balances {
		if b != owner {
			moves = append(moves, move{owner, b, 0, noClaim})
		}
	}
	sendErr := v.send(ctx, moves)
	v.finishCopies(ctx)
	return cmp.Or(sendErr, v.Err)
}

// introduce serves the demands of shards that have no copy of a SKU. The owner lists
// them and gives them their first units, and then they get the definition.
//
// It does not look further for units, since the order may be refused for another reason.
func introduce(ctx context.Context, demands []demand) []supply {
	search := newSearch(demands)
	v := search.await(ctx)
	owner := v.owner()
	supplies := make([]supply, len(demands))
	if owner == nil || !owner.Exists() {
		for i := range supplies {
			supplies[i].err = v.Err
			if owner != nil {
				supplies[i].err = shard.UnknownSKU(v.SKU)
			}
		}
		return supplies
	}

	var moves []move
	for _, b := range v.Balances {
		if b.Present() {
			continue
		}
		first := move{from: owner, to: b, age: noClaim}
		for _, d := range demands {
			if d.home == b.shard {
				first.units, first.age = first.units+d.units, min(first.age, d.age)
			}
		}
		if first.units > owner.Available {
			first.units = 0
		}
		first.units = max(first.units, allotment(owner, b))
		moves = append(moves, first)
	}
	sendErr := v.send(ctx, moves)
	v.define(ctx, owner.Definition, func(b *Balance) bool { return b.Present() || owner.lists(b) })

	credits := v.notes()
	for i, d := range demands {
		supplies[i].credits = credits[d.home]
		if home := v.On(d.home); home == nil || !home.Exists() {
			supplies[i].err = cmp.Or(sendErr, v.Err)
		}
	}
	return supplies
}

// finishCopies makes the copies that the owner has listed, but that have not arrived.
// Their maker may have died, and the units that were set aside for them must not be stranded.
func (v *View) finishCopies(ctx context.Context) {
	if owner := v.owner(); owner != nil && owner.Exists() {
		v.define(ctx, owner.Definition, func(b *Balance) bool { return !b.Present() && owner.lists(b) })
	}
}

// define hands a definition to the chosen shards that have an older one, and reads them
// anew. A shard that fails leaves the view.
func (v *View) define(ctx context.Context, d record.Definition, chosen func(*Balance) bool) {
	calls := map[*Balance]shard.Call{}
	for _, b := range v.Balances {
		if d.Newer(b.Definition) && chosen(b) {
			calls[b] = startInspect(b.shard, v.SKU, d.String())
		}
	}
	v.Balances = slices.DeleteFunc(v.Balances, func(b *Balance) bool {
		call, asked := calls[b]
		if !asked {
			return false
		}
		a, err := call.Answer(ctx)
		if err != nil {
			v.Err = cmp.Or(v.Err, fault.TookNothing(err))
			return true
		}
		*b = *NewBalance(b.shard, a)
		return false
	})
}

// lists reports whether this shard has ever begun a transfer to another, even of no units.
func (b *Balance) lists(other *Balance) bool {
	_, listed := b.transfers["to "+other.peer]
	return listed
}

// owner returns the balance of the SKU's owner, or nil if it did not answer.
func (v *View) owner() *Balance {
	for _, b := range v.Balances {
		if b.shard.Set.ShardFor(v.SKU) == b.shard {
			return b
		}
	}
	return nil
}
