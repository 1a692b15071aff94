// Package bakery is the backend of a small online bakery, and the part of the
// example to copy from. Start with catalog.go, sale.go and ledger.go.
package bakery

import (
	"errors"
	"log/slog"
	"net/http"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache"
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
	logger  *slog.Logger
}

// Stats holds an instance's counters.
type Stats struct {
	Products cache.Stats `json:"products"`
	Levels   cache.Stats `json:"levels"`
	Stock    stock.Stats `json:"stock"`
}

// New starts an instance. Call Sale.Open before serving.
func New(client rueidis.Client, cfg Config) (*Shop, error) {
	catalog, err := NewCachedCatalog(client, cfg)
	if err != nil {
		return nil, err
	}
	sale, err := NewSale(client, cfg)
	if err != nil {
		return nil, errors.Join(err, catalog.products.Close())
	}
	return &Shop{Catalog: catalog, Sale: sale, logger: cfg.Logger}, nil
}

// Handler serves all of the shop's routes.
func (s *Shop) Handler() http.Handler {
	mux := http.NewServeMux()
	AddCatalogRoutes(mux, s.Catalog, s.Sale, s.logger)
	addSaleRoutes(mux, s.Sale, s.logger)
	mux.Handle("GET /stats", route(s.logger, func(*http.Request) (Stats, error) {
		return s.Stats(), nil
	}))
	return mux
}

// Stats returns the instance's counters.
func (s *Shop) Stats() Stats {
	return Stats{Products: s.Catalog.products.Stats(), Levels: s.Sale.levels.Stats(), Stock: s.Sale.store.Stats()}
}

// Close stops the instance. Call it after the HTTP server has drained and
// before the Redis client is closed, so that pending invalidations get out.
func (s *Shop) Close() error {
	return errors.Join(s.Sale.close(), s.Catalog.products.Close())
}
