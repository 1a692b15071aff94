package main

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/hotkey"
)

// Catalog caches each product's price. Nothing expires during a test, so a missed invalidation shows.
type Catalog struct {
	db       *sql.DB
	products *cache.Loader[int, int]
	filter   *bloom.Filter
	detector *hotkey.Detector
}

func openCatalog(client rueidis.Client, db *sql.DB) *Catalog {
	c := &Catalog{db: db}
	c.filter = must(bloom.New(client, bloom.Config{Name: "product", Capacity: 100_000, RedisTimeout: patience}))
	c.detector = must(hotkey.New(client, hotkey.Config{Name: "search", Window: 2 * time.Minute, Slices: 100, Threshold: 1000}))
	c.products = must(cache.New(client, cache.Config[int, int]{
		Name: "product", Load: c.load, Filter: c.filter, TTL: time.Hour, LocalTTL: time.Hour, RedisTimeout: patience,
	}))
	return c
}

func (c *Catalog) load(ctx context.Context, id int) (cents int, err error) {
	err = c.db.QueryRowContext(ctx, "SELECT cents FROM products WHERE id = ?", id).Scan(&cents)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, cache.ErrNotFound
	}
	return cents, err
}

func (c *Catalog) Get(id int, cents *int) (err error) {
	*cents, err = c.products.Get(ctx, id)
	return err
}

func (c *Catalog) GetStrict(id int, cents *int) (err error) {
	*cents, err = c.products.Strict().Get(ctx, id)
	return err
}

// Price is a product's new price.
type Price struct{ ID, Cents int }

func (c *Catalog) store(p Price) error {
	_, err := c.db.Exec("REPLACE INTO products VALUES (?, ?)", p.ID, p.Cents)
	return err
}

func (c *Catalog) Invalidate(p Price, _ *none) error {
	return errors.Join(c.store(p), c.products.Invalidate(ctx, p.ID))
}

func (c *Catalog) Write(p Price, _ *none) error {
	return c.products.Write(ctx, p.ID, func(context.Context) (int, error) { return p.Cents, c.store(p) })
}

func (c *Catalog) InvalidatePrefix(p Price, _ *none) error {
	return errors.Join(c.store(p), c.products.InvalidatePrefix(ctx, strconv.Itoa(p.ID)))
}

func (c *Catalog) Clear(p Price, _ *none) error {
	return errors.Join(c.store(p), c.products.Clear(ctx))
}

func (c *Catalog) Rebuild(none, *none) error {
	return c.filter.Rebuild(ctx, column(c.db, "SELECT id FROM products"))
}

// Absent returns the IDs that the filter turns away.
func (c *Catalog) Absent(ids []int, absent *[]int) error {
	for _, id := range ids {
		if !c.filter.MayContain(ctx, strconv.Itoa(id)) {
			*absent = append(*absent, id)
		}
	}
	return nil
}

// Search counts that many hits for the word "cake".
func (c *Catalog) Search(hits int, _ *none) error {
	for range hits {
		c.detector.Record("cake")
	}
	return nil
}

func (c *Catalog) IsHot(word string, hot *bool) error {
	*hot = c.detector.IsHot(word)
	return nil
}

func (c *Catalog) Ranking(n int, ranking *[]hotkey.Entry) (err error) {
	*ranking, err = c.detector.Ranking(ctx, n)
	return err
}
