package demo

import (
	"context"
	"database/sql"
	"sync/atomic"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/examples/shop/bakery"
)

// watchedStore counts the reads that reach the database, so that the figure
// does not rest on the cache's own counters. It can also hold them up.
type watchedStore struct {
	bakery.ProductStore
	reads     atomic.Int64
	ids       atomic.Int64 // that those reads asked for
	afterRead atomic.Pointer[func()]
}

func (w *watchedStore) Find(ctx context.Context, ids []int64) (map[int64]bakery.Product, error) {
	w.reads.Add(1)
	w.ids.Add(int64(len(ids)))
	found, err := w.ProductStore.Find(ctx, ids)
	if hold := w.afterRead.Load(); hold != nil {
		(*hold)()
	}
	return found, err
}

// holdReads makes each read call hold before it hands over its rows, until
// undo is called.
func (w *watchedStore) holdReads(hold func()) (undo func()) {
	w.afterRead.Store(&hold)
	return func() { w.afterRead.Store(nil) }
}

// uncachedCatalog is the shop without the library: each read is a query, and
// there is no sale.
type uncachedCatalog struct {
	bakery.ProductStore
	db *sql.DB
}

func (c uncachedCatalog) Product(ctx context.Context, id int64) (bakery.Product, error) {
	found, err := c.Find(ctx, []int64{id})
	if err == nil && len(found) == 0 {
		err = cache.ErrNotFound
	}
	return found[id], err
}

func (c uncachedCatalog) Products(ctx context.Context, ids []int64) (map[int64]bakery.Product, error) {
	return c.Find(ctx, ids)
}

func (uncachedCatalog) Available(context.Context, int64) (int64, bool) { return 0, false }

func (c uncachedCatalog) Quote(ctx context.Context, id int64) (bakery.Product, error) {
	return c.Product(ctx, id)
}

func (c uncachedCatalog) SetPrice(ctx context.Context, id, cents int64) (bakery.Product, error) {
	changed, err := c.SetPrices(ctx, map[int64]int64{id: cents})
	return changed[id], err
}

func (c uncachedCatalog) SetPrices(ctx context.Context, cents map[int64]int64) (map[int64]bakery.Product, error) {
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = tx.Rollback() }()
	changed, err := c.ProductStore.SetPrices(ctx, tx, cents)
	if err != nil {
		return nil, err
	}
	return changed, tx.Commit()
}
