package bakery

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/outbox"
	"github.com/shopcache/shopcache/hotkey"
)

const (
	// LocalTTL is the longest that an instance can show an old price when it
	// misses the message about a change.
	LocalTTL = 5 * time.Second
	// HotReads is how many reads in five seconds, over all instances, make a product hot.
	HotReads = 1000

	// What follows Config.Name in the names of the catalog's parts. A program that
	// invalidates from outside needs them. Every key is a product ID in decimal.
	pricesName       = ".prices"
	descriptionsName = ".descriptions"
	filterName       = ".products"

	listingName = ".listing" // its keys are pages, and need no invalidation

	// filterCapacity is just the seeded products, so the filter shows its rate when
	// full. A real shop leaves room for those that are added between rebuilds.
	filterCapacity = 10_000
	rebuildEvery   = time.Hour
)

// CachedCatalog serves products from memory or Redis, and from the database
// when neither has them.
type CachedCatalog struct {
	store        ProductStore
	outbox       *outbox.Outbox
	prices       *cache.Loader[int64, Product]
	descriptions *cache.Loader[int64, Description]
	listing      *cache.Loader[int64, []Tile]
	filter       *bloom.Filter    // of the IDs that exist; the first two Loaders have the same keys, so they share it
	hot          *hotkey.Detector // counts the reads of prices
}

// start puts two caches in front of cfg.Products. A price changes often and
// costs money when it is old; a description does neither.
func (c *CachedCatalog) start(ctx context.Context, client rueidis.Client, cfg Config) (err error) {
	c.filter, err = bloom.New(client, bloom.Config{
		Name:          cfg.Name + filterName,
		Capacity:      filterCapacity,
		RedisTimeout:  cfg.Sale.RedisTimeout,
		Logger:        cfg.Logger,
		MeterProvider: cfg.MeterProvider,
	})
	if err != nil {
		return err
	}

	c.hot, err = hotkey.New(client, hotkey.Config{
		Name:          cfg.Name + pricesName,
		Threshold:     HotReads,
		Logger:        cfg.Logger,
		MeterProvider: cfg.MeterProvider,
	})
	if err != nil {
		return err
	}

	priceTTL := cmp.Or(cfg.PriceTTL, 10*time.Minute)
	c.prices, err = cache.New(client, cache.Config[int64, Product]{
		Name:     cfg.Name + pricesName,
		LoadMany: cfg.Products.Find, // an ID that it leaves out is cached as "not found"
		TTL:      priceTTL,
		// No write marks the end of a promotion, so its price must expire by itself.
		// That is also why this Loader serves nothing stale.
		TTLFor: func(_ int64, p Product) time.Duration {
			if p.PromotionEnds.IsZero() {
				return 0 // the usual TTL
			}
			return min(time.Until(p.PromotionEnds), priceTTL)
		},
		LocalTTL:      LocalTTL,
		Filter:        c.filter,
		HotKeys:       c.hot,
		RedisTimeout:  cfg.Sale.RedisTimeout,
		Logger:        cfg.Logger,
		MeterProvider: cfg.MeterProvider,
	})
	if err != nil {
		return err
	}

	c.descriptions, err = cache.New(client, cache.Config[int64, Description]{
		Name:          cfg.Name + descriptionsName,
		LoadMany:      cfg.Products.Describe,
		TTL:           24 * time.Hour,
		StaleIfError:  24 * time.Hour,
		Filter:        c.filter,
		RedisTimeout:  cfg.Sale.RedisTimeout,
		Logger:        cfg.Logger,
		MeterProvider: cfg.MeterProvider,
	})
	if err != nil {
		return err
	}

	c.outbox, err = outbox.Open(ctx, client, cfg.Database.DB, outbox.Config{
		Name:          cfg.Name,
		Logger:        cfg.Logger,
		MeterProvider: cfg.MeterProvider,
	})
	if err != nil {
		return err
	}
	return c.startListing(client, cfg, priceTTL)
}

// keepFilter runs on every instance until ctx ends. One of them rebuilds the
// filter for all, when it is missing or old.
func (c *CachedCatalog) keepFilter(ctx context.Context) error {
	return c.filter.KeepRebuilt(ctx, rebuildEvery, c.store.IDs(ctx))
}

// RebuildFilter makes rows visible that were inserted behind the catalog's back.
func (c *CachedCatalog) RebuildFilter(ctx context.Context) error {
	return c.filter.Rebuild(ctx, c.store.IDs(ctx))
}

// Warm loads prices ahead of their readers, at a rate that the database can bear.
// Running it on one instance is enough, since it fills Redis.
func (c *CachedCatalog) Warm(ctx context.Context, ids iter.Seq2[int64, error], progress func(cache.Warmed)) (cache.Warmed, error) {
	return c.prices.Warm(ctx, ids, cache.WarmOptions{Rate: 2000, Progress: progress})
}

// IsHot reports whether a product is read so much that its price is refreshed before it expires.
func (c *CachedCatalog) IsHot(id int64) bool { return c.hot.IsHot(strconv.FormatInt(id, 10)) }

// Forget empties both caches on every instance, and with them the listing. It is for
// rows that were changed behind the catalog's back, as by an import.
func (c *CachedCatalog) Forget(ctx context.Context) error {
	return errors.Join(c.prices.Clear(ctx), c.descriptions.Clear(ctx))
}
