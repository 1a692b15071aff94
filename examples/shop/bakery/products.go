package bakery

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/shopcache/shopcache/cache"
)

// Product is what the cache of prices holds: as much of a row as a listing shows.
type Product struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
	// PriceCents is the price to pay now, which until PromotionEnds is the promotion's.
	PriceCents    int64     `json:"price_cents"`
	PromotionEnds time.Time `json:"promotion_ends,omitzero"`
	// Revision rises with each change to the row. The cache does not need it;
	// it lets a client tell which of two prices is the older.
	Revision int64 `json:"revision"`
}

// Description is what the cache of descriptions holds.
type Description struct {
	Text string `json:"description"`
}

// Details are what it takes to add a product.
type Details struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	PriceCents  int64  `json:"price_cents"`
}

// ProductStore is the database behind the catalog. A change returns the new rows,
// or cache.ErrNotFound for an unknown ID.
type ProductStore interface {
	// Find returns those of the products that exist.
	Find(ctx context.Context, ids []int64) (map[int64]Product, error)
	// Describe is Find for descriptions.
	Describe(ctx context.Context, ids []int64) (map[int64]Description, error)
	// IDs yields every ID in decimal, from a new query each time that it is ranged over.
	IDs(ctx context.Context) iter.Seq2[string, error]
	// SetPrices changes the regular prices.
	SetPrices(ctx context.Context, tx *sql.Tx, cents map[int64]int64) (map[int64]Product, error)
	// Promote sets a price that replaces the regular one for a time.
	Promote(ctx context.Context, tx *sql.Tx, id, cents int64, ends time.Time) (Product, error)
	// Put adds a product, or replaces its details.
	Put(ctx context.Context, tx *sql.Tx, id int64, details Details) (Product, error)
}

// ProductTable is a ProductStore in SQL.
type ProductTable struct{ DB Database }

// Find implements ProductStore with one query.
func (t ProductTable) Find(ctx context.Context, ids []int64) (map[int64]Product, error) {
	return findProducts(ctx, t.DB.pool(), ids)
}

// Describe implements ProductStore with one query.
func (t ProductTable) Describe(ctx context.Context, ids []int64) (map[int64]Description, error) {
	found := make(map[int64]Description, len(ids))
	err := eachProduct(ctx, t.DB.pool(), "id, description", ids, func(row *sql.Rows) error {
		var id int64
		var d Description
		err := row.Scan(&id, &d.Text)
		found[id] = d
		return err
	})
	return found, err
}

// IDs implements ProductStore, and holds one row at a time.
func (t ProductTable) IDs(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		enough := errors.New("the caller has stopped")
		err := t.DB.pool().eachRow(ctx, `SELECT id FROM shopcache_demo_products`, nil, func(row *sql.Rows) error {
			var id string
			err := row.Scan(&id)
			if err == nil && !yield(id, nil) {
				return enough
			}
			return err
		})
		if err != nil && !errors.Is(err, enough) {
			yield("", fmt.Errorf("list products: %w", err))
		}
	}
}

// SetPrices implements ProductStore.
func (t ProductTable) SetPrices(ctx context.Context, tx *sql.Tx, cents map[int64]int64) (map[int64]Product, error) {
	const update = `UPDATE shopcache_demo_products SET price_cents = ?, revision = revision + 1 WHERE id = ?`
	ids := slices.Sorted(maps.Keys(cents)) // rows locked in one order cannot deadlock
	return t.change(ctx, tx, ids, update, func(id int64) []any { return []any{cents[id], id} })
}

// Promote implements ProductStore.
func (t ProductTable) Promote(ctx context.Context, tx *sql.Tx, id, cents int64, ends time.Time) (Product, error) {
	const update = `UPDATE shopcache_demo_products SET promotion_cents = ?, promotion_ends = ?, revision = revision + 1 WHERE id = ?`
	changed, err := t.change(ctx, tx, []int64{id}, update, func(int64) []any { return []any{cents, ends.UnixMilli(), id} })
	return changed[id], err
}

// Put implements ProductStore.
func (t ProductTable) Put(ctx context.Context, tx *sql.Tx, id int64, d Details) (Product, error) {
	put := `INSERT INTO shopcache_demo_products (id, name, description, price_cents) VALUES (?, ?, ?, ?)` + t.DB.Dialect.replaceDetails
	changed, err := t.change(ctx, tx, []int64{id}, put, func(int64) []any { return []any{id, d.Name, d.Description, d.PriceCents} })
	return changed[id], err
}

// change runs a statement for each product, and returns the new rows.
func (t ProductTable) change(ctx context.Context, tx *sql.Tx, ids []int64, statement string, args func(id int64) []any) (map[int64]Product, error) {
	for _, id := range ids {
		if _, err := t.DB.in(tx).exec(ctx, statement, args(id)...); err != nil {
			return nil, fmt.Errorf("change product %d: %w", id, err)
		}
	}
	changed, err := findProducts(ctx, t.DB.in(tx), ids)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		if _, ok := changed[id]; !ok {
			return nil, fmt.Errorf("product %d: %w", id, cache.ErrNotFound)
		}
	}
	return changed, nil
}

func findProducts(ctx context.Context, db session, ids []int64) (map[int64]Product, error) {
	found := make(map[int64]Product, len(ids))
	err := eachProduct(ctx, db, "id, name, price_cents, revision, promotion_cents, promotion_ends", ids, func(row *sql.Rows) error {
		var p Product
		var promotionCents, promotionEnds int64
		err := row.Scan(&p.ID, &p.Name, &p.PriceCents, &p.Revision, &promotionCents, &promotionEnds)
		if ends := time.UnixMilli(promotionEnds).UTC(); time.Now().Before(ends) {
			p.PriceCents, p.PromotionEnds = promotionCents, ends
		}
		found[p.ID] = p
		return err
	})
	return found, err
}

func eachProduct(ctx context.Context, db session, columns string, ids []int64, scan func(*sql.Rows) error) error {
	if len(ids) == 0 {
		return nil
	}
	args := make([]any, len(ids))
	for i, id := range ids {
		args[i] = id
	}
	query := `SELECT ` + columns + ` FROM shopcache_demo_products WHERE id IN ` + placeholders(len(ids))
	if err := db.eachRow(ctx, query, args, scan); err != nil {
		return fmt.Errorf("find products: %w", err)
	}
	return nil
}
