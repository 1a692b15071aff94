// Package bakery is the backend of a small online bakery, and the part of the
// example to copy from. Start with catalog.go, sale.go, ledger.go and checkout.go.
package bakery

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/lock"
	"github.com/shopcache/shopcache/stock"
)

// Config is what an instance needs besides Redis.
type Config struct {
	// Name is part of the catalog's Redis keys. Instances on one database use one name.
	Name     string
	Products ProductStore
	Sale     SaleConfig
	Logger   *slog.Logger
}

// Shop is one instance of the backend. A real deployment runs one per process.
type Shop struct {
	Catalog *CachedCatalog
	Sale    *Sale
	Carts   *Carts
	jobs    Jobs
	logger  *slog.Logger

	stop    context.CancelFunc // ends the jobs
	running sync.WaitGroup
}

// Stats holds an instance's counters.
type Stats struct {
	Products cache.Stats `json:"products"`
	Levels   cache.Stats `json:"levels"`
	Stock    stock.Stats `json:"stock"`
	Carts    cart.Stats  `json:"carts"`
	Locks    lock.Stats  `json:"locks"`
}

// New starts an instance. Call Open before serving.
func New(client rueidis.Client, cfg Config) (*Shop, error) {
	catalog, err := NewCachedCatalog(client, cfg)
	if err != nil {
		return nil, err
	}
	sale, err := NewSale(client, cfg)
	if err != nil {
		return nil, errors.Join(err, catalog.products.Close())
	}
	carts, err := newCarts(client, cfg, catalog, sale)
	if err != nil {
		return nil, errors.Join(err, sale.close(), catalog.products.Close())
	}
	ledger := cfg.Sale.Ledger
	locks, err := lock.New(client, lock.Config{Name: ledger.Sale, RedisTimeout: cfg.Sale.RedisTimeout, Logger: cfg.Logger})
	if err != nil {
		return nil, errors.Join(err, carts.store.Close(), sale.close(), catalog.products.Close())
	}
	jobs := Jobs{Locks: locks, DB: ledger.DB, Dialect: ledger.Dialect, Shop: ledger.Sale}
	return &Shop{Catalog: catalog, Sale: sale, Carts: carts, jobs: jobs, logger: cfg.Logger, stop: func() {}}, nil
}

// Open opens the sale, and starts the jobs. ctx is for the start-up alone.
func (s *Shop) Open(ctx context.Context) error {
	if err := s.Sale.open(ctx); err != nil {
		return err
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.startJobs(ctx)
	return nil
}

// Handler serves all of the shop's routes.
func (s *Shop) Handler() http.Handler {
	mux := http.NewServeMux()
	AddCatalogRoutes(mux, s.Catalog, s.Sale, s.logger)
	addSaleRoutes(mux, s.Sale, s.logger)
	addCartRoutes(mux, s.Carts, s.logger)
	mux.Handle("GET /stats", route(s.logger, func(*http.Request) (Stats, error) {
		return s.Stats(), nil
	}))
	return mux
}

// Stats returns the instance's counters.
func (s *Shop) Stats() Stats {
	return Stats{
		Products: s.Catalog.products.Stats(),
		Levels:   s.Sale.levels.Stats(),
		Stock:    s.Sale.store.Stats(),
		Carts:    s.Carts.store.Stats(),
		Locks:    s.jobs.Locks.Stats(),
	}
}

// Close stops the instance. Call it after the HTTP server has drained and
// before the Redis client and the database are closed, so that pending
// invalidations get out and carts are saved.
func (s *Shop) Close() error {
	s.stop()
	s.running.Wait()
	return errors.Join(s.jobs.Locks.Close(), s.Carts.store.Close(), s.Sale.close(), s.Catalog.products.Close())
}
