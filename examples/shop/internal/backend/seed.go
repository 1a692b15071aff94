package backend

import (
	"context"
	"fmt"
	"strings"

	"github.com/shopcache/shopcache/examples/shop/bakery"
)

// Products is how many products Seed creates. Their IDs start at 1.
const Products = 10_000

var (
	flavours = []string{"Almond", "Apple", "Cardamom", "Cheese", "Chocolate", "Cinnamon", "Lemon", "Rye", "Walnut"}
	bakes    = []string{"bagel", "brioche", "bun", "croissant", "loaf", "scone", "tart"}
)

// ProductTable returns the table that Seed fills.
func (d *Database) ProductTable() bakery.ProductTable {
	return bakery.ProductTable{DB: d.Database}
}

// Seed creates the tables and products that are missing. Those that an earlier
// run left stay as they are.
func (d *Database) Seed(ctx context.Context) error {
	if err := d.CreateTables(ctx); err != nil {
		return fmt.Errorf("create tables in %s: %w", d.Label, err)
	}
	var rows [][]any
	for id := 1; id <= Products; id++ {
		flavour, bake := flavours[id%len(flavours)], bakes[id%len(bakes)]
		description := fmt.Sprintf("Our %s with %s, baked this morning.", bake, strings.ToLower(flavour))
		rows = append(rows, []any{id, fmt.Sprintf("%s %s no. %d", flavour, bake, id), description, 150 + id%60*10})
	}
	if err := d.AddMissing(ctx, "shopcache_demo_products (id, name, description, price_cents)", rows); err != nil {
		return fmt.Errorf("seed products in %s: %w", d.Label, err)
	}
	return nil
}
