package bakery

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache"
)

const (
	// PageSize is how many product IDs a page of the listing covers. Page 1 starts at ID 1.
	PageSize = 20
	// ListingPatience is how long a shopper waits for the database when an expired page could be shown.
	ListingPatience = 100 * time.Millisecond

	// lastPage keeps a crawler from sending the database after IDs without end.
	lastPage = 1_000
)

// Tile is a product as the listing shows it.
type Tile struct {
	Product
	Description
}

// startListing caches whole pages. Nothing in the shop invalidates them: buildPage
// reads through the other two Loaders, so a page goes when one of its products does.
func (c *CachedCatalog) startListing(client rueidis.Client, cfg Config, ttl time.Duration) (err error) {
	c.listing, err = cache.New(client, cache.Config[int64, []Tile]{
		Name: cfg.Name + listingName,
		Load: c.buildPage,
		TTL:  ttl,
		// A dependency passes on invalidation but not expiry, which is how a promotion ends.
		TTLFor: func(_ int64, tiles []Tile) time.Duration { return untilAPromotionEnds(tiles, ttl) },
		// A page that has only expired is as good as ever. One with a changed product is never served stale.
		StaleIfError:  time.Hour,
		SoftTimeout:   ListingPatience,
		LocalTTL:      LocalTTL,
		RedisTimeout:  cfg.Sale.RedisTimeout,
		Logger:        cfg.Logger,
		MeterProvider: cfg.MeterProvider,
	})
	return err
}

// buildPage depends on the IDs that it does not find too, so a new product shows at once.
func (c *CachedCatalog) buildPage(ctx context.Context, page int64) ([]Tile, error) {
	ids := make([]int64, PageSize)
	for i := range ids {
		ids[i] = (page-1)*PageSize + int64(i) + 1
	}
	products, err := c.prices.GetMany(ctx, ids)
	if err != nil {
		return nil, fmt.Errorf("the prices of page %d: %w", page, err)
	}
	descriptions, err := c.descriptions.GetMany(ctx, ids)
	if err != nil {
		return nil, fmt.Errorf("the descriptions of page %d: %w", page, err)
	}
	tiles := []Tile{}
	for _, id := range ids {
		if product, found := products[id]; found {
			tiles = append(tiles, Tile{product, descriptions[id]})
		}
	}
	return tiles, nil
}

// Listing is the read for a page of the listing.
func (c *CachedCatalog) Listing(ctx context.Context, page int64) ([]Tile, error) {
	tiles, err := c.listing.Get(ctx, page)
	if untilAPromotionEnds(tiles, time.Hour) <= 0 {
		// The page is stale, and offers a price that is over. That is worth waiting for.
		return c.listing.Strict().Get(ctx, page)
	}
	return tiles, err
}

func untilAPromotionEnds(tiles []Tile, atMost time.Duration) time.Duration {
	for _, tile := range tiles {
		if !tile.PromotionEnds.IsZero() {
			atMost = min(atMost, time.Until(tile.PromotionEnds))
		}
	}
	return atMost
}
