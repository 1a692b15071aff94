// Package bakery is the backend of a small online bakery, and the part of the
// example to copy from. Start with catalog.go, listing.go, sale.go, door.go, orders.go and checkout.go.
package bakery

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/redis/rueidis"
	"go.opentelemetry.io/otel/metric"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/outbox"
	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/hotkey"
	"github.com/shopcache/shopcache/lock"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/gate"
	"github.com/shopcache/shopcache/stock/ledger"
)

// Config is what an instance needs besides Redis.
type Config struct {
	// Name is part of the catalog's Redis keys. Instances on one database use one name.
	Name     string
	Database Database
	Products ProductStore
	// PriceTTL is how long a price is cached. Zero means ten minutes.
	PriceTTL time.Duration
	Sale     SaleConfig
	Logger   *slog.Logger
	// MeterProvider, if set, goes to each of the library's objects. See NewMetrics.
	MeterProvider metric.MeterProvider
}

// Shop is one instance of the backend. A real deployment runs one per process.
type Shop struct {
	Catalog *CachedCatalog
	Sale    *Sale
	Carts   *Carts
	jobs    Jobs
	logger  *slog.Logger
	parts   []io.Closer // of the sale, the carts and the jobs

	stop    context.CancelFunc // ends the jobs
	running sync.WaitGroup
}

// Stats holds an instance's counters.
type Stats struct {
	Prices       cache.Stats       `json:"prices"`
	Descriptions cache.Stats       `json:"descriptions"`
	Listing      cache.Stats       `json:"listing"`
	Outbox       outbox.Stats      `json:"outbox"`
	Filter       bloom.Stats       `json:"filter"`
	HotKeys      hotkey.Stats      `json:"hot_keys"`
	Levels       cache.Stats       `json:"levels"`
	Stock        stock.Stats       `json:"stock"`
	Ledger       ledger.Stats      `json:"ledger"`
	Limiter      gate.LimiterStats `json:"limiter"`
	Carts        cart.Stats        `json:"carts"`
	Locks        lock.Stats        `json:"locks"`
}

// New starts an instance. ctx is for the start-up alone. Call Open before serving.
func New(ctx context.Context, client rueidis.Client, cfg Config) (*Shop, error) {
	s := &Shop{Catalog: &CachedCatalog{store: cfg.Products}, logger: cfg.Logger, stop: func() {}}
	if err := s.start(ctx, client, cfg); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Shop) start(ctx context.Context, client rueidis.Client, cfg Config) (err error) {
	if err := s.Catalog.start(ctx, client, cfg); err != nil {
		return err
	}
	if s.Sale, err = openSale(ctx, client, cfg); err != nil {
		return err
	}
	s.parts = append(s.parts, s.Sale.door, s.Sale.levels, s.Sale.books)
	if s.Carts, err = newCarts(ctx, client, cfg, s.Catalog, s.Sale); err != nil {
		return err
	}
	s.parts = append(s.parts, s.Carts.store)
	locks, err := lock.New(client, lock.Config{
		Name:          cfg.Sale.Name,
		RedisTimeout:  cfg.Sale.RedisTimeout,
		Logger:        cfg.Logger,
		MeterProvider: cfg.MeterProvider,
	})
	if err != nil {
		return err
	}
	s.parts = append(s.parts, locks)
	s.jobs, err = OpenJobs(ctx, locks, cfg.Database.DB, cfg.Sale.Name)
	return err
}

// Open stocks the sale, and starts the jobs. ctx is for the start-up alone.
func (s *Shop) Open(ctx context.Context) error {
	if err := s.Sale.stockUp(ctx); err != nil {
		return err
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.startJobs(ctx)
	return nil
}

// Handler serves all of the shop's routes.
func (s *Shop) Handler() *http.ServeMux {
	mux := http.NewServeMux()
	AddCatalogRoutes(mux, s.Catalog, s.Sale, s.logger)
	addProductRoutes(mux, s.Catalog, s.logger)
	AddSaleRoutes(mux, s.Sale, s.Sale.Limit, s.logger)
	addCartRoutes(mux, s.Carts, s.logger)
	mux.Handle("GET /stats", route(s.logger, func(*http.Request) (Stats, error) {
		return s.Stats(), nil
	}))
	return mux
}

// Stats returns the instance's counters.
func (s *Shop) Stats() Stats {
	return Stats{
		Prices:       s.Catalog.prices.Stats(),
		Descriptions: s.Catalog.descriptions.Stats(),
		Listing:      s.Catalog.listing.Stats(),
		Outbox:       s.Catalog.outbox.Stats(),
		Filter:       s.Catalog.filter.Stats(),
		HotKeys:      s.Catalog.hot.Stats(),
		Levels:       s.Sale.levels.Stats(),
		Stock:        s.Sale.store.Stats(),
		Ledger:       s.Sale.books.Stats(),
		Limiter:      s.Sale.door.limiter.Stats(),
		Carts:        s.Carts.store.Stats(),
		Locks:        s.jobs.Locks.Stats(),
	}
}

// Close stops the instance. Call it after the HTTP server has drained and
// before the Redis client and the database are closed, so that pending
// invalidations get out and carts are saved.
func (s *Shop) Close() error {
	s.stop()
	s.running.Wait()
	c := s.Catalog
	err := shopcache.Close(append(s.parts, c.listing, c.prices, c.descriptions, c.outbox)...)
	_ = shopcache.Close(c.hot) // it fails only to send a last few hits, which are no loss
	// The filter goes last, since a pending invalidation adds its key to it.
	return errors.Join(err, shopcache.Close(c.filter))
}
