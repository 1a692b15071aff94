package bakery

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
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

// SetPrice changes one price and caches the new row, so the next read needs no
// query. With cache.ErrPending the price has changed too, but Redis has yet
// to hear of it.
func (c *CachedCatalog) SetPrice(ctx context.Context, id, cents int64) (Product, error) {
	var changed map[int64]Product
	err := c.prices.Write(ctx, id, func(ctx context.Context) (Product, error) {
		var err error
		changed, err = c.store.SetPrices(ctx, map[int64]int64{id: cents})
		return changed[id], err
	})
	return changed[id], err
}

// SetPrices changes several prices in one transaction, then invalidates them.
// The order matters: a read between an invalidation and a later commit would
// cache the old row again. cache.ErrPending means the same as for SetPrice.
func (c *CachedCatalog) SetPrices(ctx context.Context, cents map[int64]int64) (map[int64]Product, error) {
	changed, err := c.store.SetPrices(ctx, cents)
	// Invalidate after an error too: a commit can succeed and its reply be lost.
	invalidateErr := c.prices.Invalidate(ctx, slices.Collect(maps.Keys(cents))...)
	if err != nil {
		return nil, err
	}
	return changed, invalidateErr
}

// Promote is SetPrice for a price that lasts until ends.
func (c *CachedCatalog) Promote(ctx context.Context, id, cents int64, ends time.Time) (Product, error) {
	var changed Product
	err := c.prices.Write(ctx, id, func(ctx context.Context) (_ Product, err error) {
		changed, err = c.store.Promote(ctx, id, cents, ends)
		return changed, err
	})
	return changed, err
}

// Put adds or replaces a product. A new one needs Invalidate too: that adds it to
// the filter, and removes a cached "not found".
func (c *CachedCatalog) Put(ctx context.Context, id int64, details Details) (Product, error) {
	changed, err := c.store.Put(ctx, id, details)
	invalidateErr := errors.Join(c.prices.Invalidate(ctx, id), c.descriptions.Invalidate(ctx, id))
	if err != nil {
		return Product{}, err
	}
	return changed, invalidateErr
}
