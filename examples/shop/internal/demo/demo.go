// Package demo sends traffic to the bakery over HTTP and checks the answers.
// Each scenario has a file of its own and yields its part of the report.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
)

const (
	instanceCount = 2
	anyLocalPort  = "127.0.0.1:0"
)

// Config says what the demo runs on.
type Config struct {
	Redis    *backend.Redis
	Database *backend.Database // already seeded
	Logger   *slog.Logger
	Progress io.Writer

	priceTTL time.Duration // zero leaves the shop's own
}

// scenario is one part of the demo. An error means that it could not be carried
// out; a broken promise goes in the section.
type scenario func(ctx context.Context, s *stage) (report.Section, error)

var scenarios = []scenario{
	browse, stampede, changePrices, followListing, crawl, rideOutSlowness, goViral,
	fillCarts, warmUp, takeStock, haveSecondThoughts, sellInTwoRegions, fendOffBots,
}

// stage is what the scenarios play on: the same routes on the same database,
// served by two instances with the cache and the limiter, and by two without.
type stage struct {
	Config
	products  *watchedStore
	instances []*backend.Instance
	plain     []*backend.HTTPServer
	http      *http.Client

	cached, uncached fleet
}

// Run plays every scenario, then the flash sale, and returns the report.
func Run(ctx context.Context, cfg Config) (sections []report.Section, err error) {
	s := newStage(cfg)
	// A run that was killed may have left its sale behind.
	if err := s.removeSale(ctx); err != nil {
		return nil, err
	}
	defer func() {
		err = errors.Join(err, s.close(), s.removeSale(ctx), s.Redis.RemoveCatalog(ctx, s.Database.ShopName))
	}()
	if err := s.start(ctx); err != nil {
		return nil, err
	}
	for _, play := range scenarios {
		section, err := play(ctx, s)
		if err != nil {
			return nil, err
		}
		sections = append(sections, section)
	}
	sale, err := flashSale(ctx, s)
	if err != nil {
		return nil, err
	}
	return append(sections, sale...), nil
}

func newStage(cfg Config) *stage {
	return &stage{
		Config:   cfg,
		products: &watchedStore{ProductStore: cfg.Database.ProductTable()},
		http: &http.Client{
			Transport: &http.Transport{MaxIdleConnsPerHost: 2 * buyersAtOnce},
			Timeout:   30 * time.Second,
		},
	}
}

// saleName sets the demo's sale apart from the one that -serve keeps.
func (s *stage) saleName() string { return s.Database.ShopName + ".rehearsal" }

// removeSale removes the rows too, or the next run would restore the sale from them.
func (s *stage) removeSale(ctx context.Context) error {
	return backend.RemoveSale(ctx, s.Redis, s.Database, s.saleName())
}

func (s *stage) start(ctx context.Context) error {
	for range instanceCount {
		if err := s.addInstance(ctx, s.Redis); err != nil {
			return err
		}
	}
	return nil
}

// withPriceTTL starts further instances, on a stage of their own. Close it after an error too.
func (s *stage) withPriceTTL(ctx context.Context, ttl time.Duration) (*stage, error) {
	cfg := s.Config
	cfg.priceTTL = ttl
	further := newStage(cfg)
	return further, further.start(ctx)
}

// addInstance adds an instance with the cache, and one without.
func (s *stage) addInstance(ctx context.Context, redis *backend.Redis) error {
	instance, err := backend.StartInstance(ctx, anyLocalPort, redis, bakery.Config{
		Name:     s.Database.ShopName,
		Database: s.Database.Database,
		Products: s.products,
		PriceTTL: s.priceTTL,
		Sale:     redis.Sale(s.saleName(), timeToPay),
		Logger:   s.Logger,
	})
	if err != nil {
		return err
	}
	s.instances = append(s.instances, instance)
	s.cached = append(s.cached, client{s.http, instance.Server.URL})

	mux := http.NewServeMux()
	uncached := uncachedCatalog{s.products, s.Database.DB}
	bakery.AddCatalogRoutes(mux, uncached, uncached, s.Logger)
	bakery.AddSaleRoutes(mux, instance.Shop.Sale, func(unlimited http.Handler) http.Handler { return unlimited }, s.Logger)
	server, err := backend.Serve(ctx, anyLocalPort, mux)
	if err != nil {
		return err
	}
	s.plain = append(s.plain, server)
	s.uncached = append(s.uncached, client{s.http, server.URL})
	return s.awaitReady(ctx)
}

// awaitReady waits until every instance can hear of invalidations, without which
// it does not use its memory, and has a copy of the filter.
func (s *stage) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for _, instance := range s.instances {
		for stats := instance.Shop.Stats(); !stats.Prices.Subscribed || !stats.Listing.Subscribed || !stats.Filter.Ready; stats = instance.Shop.Stats() {
			if err := sleep(ctx, time.Millisecond); err != nil {
				return fmt.Errorf("cannot subscribe to %s: %w", s.Redis.Label, err)
			}
		}
	}
	return nil
}

// emptyCache makes every product cold.
func (s *stage) emptyCache(ctx context.Context) error {
	for _, instance := range s.instances {
		if err := instance.Shop.Catalog.Forget(ctx); err != nil {
			return fmt.Errorf("empty the cache in %s: %w", s.Redis.Label, err)
		}
	}
	return nil
}

func (s *stage) close() error {
	s.http.CloseIdleConnections()
	var errs []error
	for _, server := range s.plain {
		errs = append(errs, server.Close())
	}
	for _, instance := range s.instances {
		errs = append(errs, instance.Close())
	}
	s.plain, s.instances, s.cached, s.uncached = nil, nil, nil, nil
	return errors.Join(errs...)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
