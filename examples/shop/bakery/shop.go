// Package bakery is the backend of a small online bakery, and the part of the
// example to copy from. Start with catalog.go.
package bakery

import (
	"log/slog"
	"net/http"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache"
)

// Config is what an instance needs besides Redis.
type Config struct {
	// Name is part of every Redis key. Instances on one database use one name.
	Name     string
	Products ProductStore
	Logger   *slog.Logger
}

// Shop is one instance of the backend. A real deployment runs one per process.
type Shop struct {
	Catalog *CachedCatalog
	logger  *slog.Logger
}

// Stats holds an instance's counters.
type Stats struct {
	Products cache.Stats `json:"products"`
}

// New starts an instance.
func New(client rueidis.Client, cfg Config) (*Shop, error) {
	catalog, err := NewCachedCatalog(client, cfg)
	if err != nil {
		return nil, err
	}
	return &Shop{Catalog: catalog, logger: cfg.Logger}, nil
}

// Handler serves all of the shop's routes.
func (s *Shop) Handler() http.Handler {
	mux := http.NewServeMux()
	AddCatalogRoutes(mux, s.Catalog, s.logger)
	mux.Handle("GET /stats", route(s.logger, func(*http.Request) (Stats, error) {
		return s.Stats(), nil
	}))
	return mux
}

// Stats returns the instance's counters.
func (s *Shop) Stats() Stats {
	return Stats{Products: s.Catalog.products.Stats()}
}

// Close stops the instance. Call it after the HTTP server has drained and
// before the Redis client is closed, so that pending invalidations get out.
func (s *Shop) Close() error {
	return s.Catalog.products.Close()
}
