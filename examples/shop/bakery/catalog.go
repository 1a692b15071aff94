package bakery

import (
	"context"
	"database/sql"
	"maps"
	"slices"
	"time"

	"github.com/shopcache/shopcache/cache"
)

// Product is the read for a product page. It can trail a change made on
// another instance by a moment.
func (c *CachedCatalog) Product(ctx context.Context, id int64) (Product, error) {
	return c.prices.Get(ctx, id)
}

// Products is the read for several products. What is not cached is loaded together.
func (c *CachedCatalog) Products(ctx context.Context, ids []int64) (map[int64]Product, error) {
	return c.prices.GetMany(ctx, ids)
}

// Description is the read for a product's long text.
func (c *CachedCatalog) Description(ctx context.Context, id int64) (Description, error) {
	return c.descriptions.Get(ctx, id)
}

// Quote is the read for charging a customer. It sees every change that has
// finished on any instance, at the cost of a trip to Redis.
func (c *CachedCatalog) Quote(ctx context.Context, id int64) (Product, error) {
	return c.prices.Strict().Get(ctx, id)
}

// Quotes is Quote for a whole cart. It leaves out products that do not exist.
func (c *CachedCatalog) Quotes(ctx context.Context, ids []int64) (map[int64]Product, error) {
	return c.prices.Strict().GetMany(ctx, ids)
}

// Change runs work in a transaction, together with the invalidation of the products whose IDs
// it returns. So both happen or neither, even if this process dies. A new product needs that
// too: it adds the ID to the filter, and removes a cached "not found".
//
// With cache.ErrPending the change is made, but Redis has yet to hear of it.
func (c *CachedCatalog) Change(ctx context.Context, descriptionsToo bool, work func(*sql.Tx) ([]int64, error)) error {
	return c.outbox.Transact(ctx, func(tx *sql.Tx) error {
		ids, err := work(tx)
		if err != nil {
			return err
		}
		var refs []cache.Ref
		for _, id := range ids {
			refs = append(refs, c.prices.Ref(id))
			if descriptionsToo {
				refs = append(refs, c.descriptions.Ref(id))
			}
		}
		return c.outbox.Add(ctx, tx, refs...)
	})
}

// SetPrices changes all the prices or none.
func (c *CachedCatalog) SetPrices(ctx context.Context, cents map[int64]int64) (changed map[int64]Product, err error) {
	err = c.Change(ctx, false, func(tx *sql.Tx) ([]int64, error) {
		changed, err = c.store.SetPrices(ctx, tx, cents)
		return slices.Collect(maps.Keys(cents)), err
	})
	return changed, err
}

// SetPrice changes one price and caches the new row, so the next reader waits for no query.
func (c *CachedCatalog) SetPrice(ctx context.Context, id, cents int64) (Product, error) {
	changed, err := c.SetPrices(ctx, map[int64]int64{id: cents})
	if err == nil {
		_ = c.prices.Refresh(ctx, id) // if it fails, that reader loads the row
	}
	return changed[id], err
}

// Promote sets a price that lasts until ends.
func (c *CachedCatalog) Promote(ctx context.Context, id, cents int64, ends time.Time) (changed Product, err error) {
	err = c.Change(ctx, false, func(tx *sql.Tx) ([]int64, error) {
		changed, err = c.store.Promote(ctx, tx, id, cents, ends)
		return []int64{id}, err
	})
	return changed, err
}

// Put adds or replaces a product.
func (c *CachedCatalog) Put(ctx context.Context, id int64, details Details) (changed Product, err error) {
	err = c.Change(ctx, true, func(tx *sql.Tx) ([]int64, error) {
		changed, err = c.store.Put(ctx, tx, id, details)
		return []int64{id}, err
	})
	return changed, err
}
