package catalog

import (
	"context"
	"errors"
	"time"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/input"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

// maxRedefinitions bounds the attempts of a change that rivals keep overtaking.
const maxRedefinitions = 100

var errRivals = fault.Unavailable(errors.New("other calls kept changing the SKU"))

// Rules does the work of stock.Store.Rules, which describes it.
func (c *Catalog) Rules(ctx context.Context, sku string) (record.Rules, error) {
	d, err := c.definition(ctx, sku)
	return d.Rules, err
}

// definition reads the definition of a SKU that exists.
func (c *Catalog) definition(ctx context.Context, sku string) (record.Definition, error) {
	name, set, err := c.finder.ForSKU(ctx, sku)
	if err != nil {
		return record.Definition{}, err
	}
	d, err := set.ShardFor(name).Definition(ctx, name)
	if err == nil && !d.Exists() {
		return record.Definition{}, shard.UnknownSKU(name)
	}
	return d, err
}

// SetRules does the work of stock.Store.SetRules, which describes it.
func (c *Catalog) SetRules(ctx context.Context, sku string, rules record.Rules) error {
	if err := input.Rules(rules); err != nil {
		return err
	}
	name, set, err := c.finder.ForSKU(ctx, sku)
	if err != nil {
		return err
	}
	return c.redefine(ctx, set, name, func(d *record.Definition) { d.Rules, d.Phase, d.DeleteAt = rules, record.PhaseOpen, 0 })
}

// CloseSale does the work of stock.Store.CloseSale, which describes it.
func (c *Catalog) CloseSale(ctx context.Context, sku string) error {
	name, set, err := c.finder.ForSKU(ctx, sku)
	if err != nil {
		return err
	}
	return c.redefine(ctx, set, name, closeSale)
}

func closeSale(d *record.Definition) {
	if d.Phase == record.PhaseClosed {
		return
	}
	d.Phase = record.PhaseClosed
	if now := time.Now(); d.Rules.Closes.IsZero() || d.Rules.Closes.After(now) {
		d.Rules.Closes = now
	}
	if d.Rules.Opens.After(d.Rules.Closes) {
		d.Rules.Opens = d.Rules.Closes
	}
}

// redefine changes a SKU's definition on its owner, then on its copies. Even a
// change to the same rules takes a new version, which defeats an earlier change
// that is still on its way.
func (c *Catalog) redefine(ctx context.Context, set *shard.Set, sku string, change func(*record.Definition)) error {
	owner := set.ShardFor(sku)
	defer c.changed()
	for range maxRedefinitions {
		old, err := owner.Definition(ctx, sku)
		if err != nil {
			return err
		}
		if !old.Exists() {
			return shard.UnknownSKU(sku)
		}
		next := old
		change(&next)
		next, done, err := define(ctx, owner, sku, old, next)
		if err != nil {
			return err
		}
		if done {
			return fault.HalfDone(transfer.Publish(ctx, set, sku, next).Err)
		}
	}
	return errRivals
}

// define puts next in the place of old, unless that has changed.
func define(ctx context.Context, sh *shard.Shard, sku string, old, next record.Definition) (record.Definition, bool, error) {
	next.Version++
	a, err := sh.Writes.Ask(ctx, sh.SKUScript(shard.DefineScript, sku, "", old.String(), next.String(), record.Digits(next.DeleteAt)))
	return next, a.Word == shard.AnswerDone, err
}
