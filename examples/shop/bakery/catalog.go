package bakery

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache"
)

// LocalTTL is the longest that an instance can show an old price when it
// misses the message about a change.
const LocalTTL = 5 * time.Second

// CachedCatalog serves products from memory or Redis, and from the database
// when neither has them.
type CachedCatalog struct {
	store    ProductStore
	products *cache.Loader[int64, Product]
}

// NewCachedCatalog puts a cache in front of cfg.Products.
func NewCachedCatalog(client rueidis.Client, cfg Config) (*CachedCatalog, error) {
	products, err := cache.New(client, cache.Config[int64, Product]{
		Name:     cfg.Name + ".products",
		LoadMany: cfg.Products.Find, // an ID that it leaves out is cached as "not found"
		TTL:      10 * time.Minute,
		LocalTTL: LocalTTL,
		Logger:   cfg.Logger,
	})
	if err != nil {
		return nil, err
	}
	return &CachedCatalog{store: cfg.Products, products: products}, nil
}

// Product is the read for a product page. It can trail a change made on
// another instance by a moment.
func (c *CachedCatalog) Product(ctx context.Context, id int64) (Product, error) {
	return c.products.Get(ctx, id)
}

// Products is the read for a listing. What is not cached is loaded together.
func (c *CachedCatalog) Products(ctx context.Context, ids []int64) (map[int64]Product, error) {
	return c.products.GetMany(ctx, ids)
}

// Quote is the read for charging a customer. It sees every change that has
// finished on any instance, at the cost of a trip to Redis.
func (c *CachedCatalog) Quote(ctx context.Context, id int64) (Product, error) {
	return c.products.Strict().Get(ctx, id)
}

// Quotes is Quote for a whole cart. It leaves out products that do not exist.
func (c *CachedCatalog) Quotes(ctx context.Context, ids []int64) (map[int64]Product, error) {
	return c.products.Strict().GetMany(ctx, ids)
}

// SetPrice changes one price and caches the new row, so the next read needs no
// query. With cache.ErrPending the price has changed too, but Redis has yet
// to hear of it.
func (c *CachedCatalog) SetPrice(ctx context.Context, id, cents int64) (Product, error) {
	var changed map[int64]Product
	err := c.products.Write(ctx, id, func(ctx context.Context) (Product, error) {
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
	invalidateErr := c.products.Invalidate(ctx, slices.Collect(maps.Keys(cents))...)
	if err != nil {
		return nil, err
	}
	return changed, invalidateErr
}

// Forget empties the cache on every instance. It is for rows that were changed
// behind the catalog's back, as by an import.
func (c *CachedCatalog) Forget(ctx context.Context) error {
	return c.products.Clear(ctx)
}
