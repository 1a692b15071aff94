package bakery

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"

	"github.com/shopcache/shopcache/cache"
)

// Product is a row of the products table, and what the cache holds.
type Product struct {
	ID         int64  `json:"id"`
	Name       string `json:"name"`
	PriceCents int64  `json:"price_cents"`
	// Revision rises with each change of price. The cache does not need it;
	// it lets a client tell which of two prices is the older.
	Revision int64 `json:"revision"`
}

// ProductStore is the database behind the catalog.
type ProductStore interface {
	// Find returns those of the products that exist.
	Find(ctx context.Context, ids []int64) (map[int64]Product, error)
	// SetPrices changes all the prices or none, and returns the new rows.
	// An unknown ID gives cache.ErrNotFound.
	SetPrices(ctx context.Context, cents map[int64]int64) (map[int64]Product, error)
}

// ProductTable is a ProductStore in SQL. DB must be the primary: a lagging
// replica would hand the cache an old row after its invalidation.
type ProductTable struct {
	DB *sql.DB
}

// Find implements ProductStore with one query.
func (t ProductTable) Find(ctx context.Context, ids []int64) (map[int64]Product, error) {
	return findProducts(ctx, t.DB, ids)
}

// SetPrices implements ProductStore with one transaction.
func (t ProductTable) SetPrices(ctx context.Context, cents map[int64]int64) (map[int64]Product, error) {
	tx, err := t.DB.BeginTx(ctx, nil)
	if err != nil {
		return nil, fmt.Errorf("set prices: %w", err)
	}
	defer func() { _ = tx.Rollback() }()

	ids := slices.Sorted(maps.Keys(cents)) // rows locked in one order cannot deadlock
	for _, id := range ids {
		const update = `UPDATE shopcache_demo_products SET price_cents = ?, revision = revision + 1 WHERE id = ?`
		if _, err := tx.ExecContext(ctx, update, cents[id], id); err != nil {
			return nil, fmt.Errorf("set price of product %d: %w", id, err)
		}
	}
	changed, err := findProducts(ctx, tx, ids)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		if _, ok := changed[id]; !ok {
			return nil, fmt.Errorf("product %d: %w", id, cache.ErrNotFound)
		}
	}
	if err := tx.Commit(); err != nil {
		return nil, fmt.Errorf("commit prices: %w", err)
	}
	return changed, nil
}

func findProducts(ctx context.Context, db querier, ids []int64) (map[int64]Product, error) {
	found := make(map[int64]Product, len(ids))
	if len(ids) == 0 {
		return found, nil
	}
	args := make([]any, len(ids))
	for i, id := range ids {
		args[i] = id
	}
	query := `SELECT id, name, price_cents, revision FROM shopcache_demo_products WHERE id IN ` + placeholders(len(ids))
	err := eachRow(ctx, db, query, args, func(row *sql.Rows) error {
		var p Product
		err := row.Scan(&p.ID, &p.Name, &p.PriceCents, &p.Revision)
		found[p.ID] = p
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("find products: %w", err)
	}
	return found, nil
}
