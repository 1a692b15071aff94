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
	return bakery.ProductTable{DB: d.DB, Dialect: d.dialect}
}

// Seed creates the tables and products that are missing. Those that an earlier
// run left stay as they are.
func (d *Database) Seed(ctx context.Context) error {
	for _, statement := range bakery.Schema {
		if _, err := d.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("create tables in %s: %w", d.Label, err)
		}
	}
	const batch = 250 // divides Products
	insert := d.insertIgnore + " INTO shopcache_demo_products (id, name, description, price_cents) VALUES (?, ?, ?, ?)" +
		strings.Repeat(", (?, ?, ?, ?)", batch-1)
	for first := 1; first <= Products; first += batch {
		var args []any
		for id := first; id < first+batch; id++ {
			flavour, bake := flavours[id%len(flavours)], bakes[id%len(bakes)]
			description := fmt.Sprintf("Our %s with %s, baked this morning.", bake, strings.ToLower(flavour))
			args = append(args, id, fmt.Sprintf("%s %s no. %d", flavour, bake, id), description, 150+id%60*10)
		}
		if _, err := d.ExecContext(ctx, insert, args...); err != nil {
			return fmt.Errorf("seed products in %s: %w", d.Label, err)
		}
	}
	return nil
}
