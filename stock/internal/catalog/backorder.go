package catalog

import (
	"context"

	"github.com/shopcache/shopcache/stock/internal/input"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// BackorderLimit does the work of stock.Store.BackorderLimit, which describes it.
func (c *Catalog) BackorderLimit(ctx context.Context, sku string) (int64, error) {
	d, err := c.definition(ctx, sku)
	return d.BackorderLimit(), err
}

// SetBackorderLimit does the work of stock.Store.SetBackorderLimit, which describes it.
func (c *Catalog) SetBackorderLimit(ctx context.Context, sku string, units int64) error {
	if err := input.Units("the back-order limit", units); err != nil {
		return err
	}
	name, set, err := c.finder.ForSKU(ctx, sku)
	if err != nil {
		return err
	}
	defer c.supplier.Shortages.Restocked(sku)
	return c.redefine(ctx, set, name, func(d *record.Definition) { d.SetBackorderLimit(units) })
}
