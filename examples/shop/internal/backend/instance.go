package backend

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/shopcache/shopcache/examples/shop/bakery"
)

// Instance is a shop with a Redis client of its own, serving HTTP.
type Instance struct {
	Shop   *bakery.Shop
	Server *HTTPServer

	stopAdopting context.CancelFunc
	adopting     sync.WaitGroup
}

// StartInstance starts a shop on addr with an empty cache and a new filter, since
// the rows may have changed since the last run. It opens the sale, unless that is open already.
func StartInstance(ctx context.Context, addr string, redis *Redis, cfg bakery.Config) (*Instance, error) {
	client, err := redis.Connect()
	if err != nil {
		return nil, err
	}
	// The provider starts no goroutine and holds nothing back, so it needs no Shutdown.
	meters, metrics, err := bakery.NewMetrics()
	if err != nil {
		return nil, err
	}
	cfg.MeterProvider = meters
	shop, err := bakery.New(ctx, client, cfg)
	if err != nil {
		return nil, fmt.Errorf("cannot start on %s: %w", redis.Label, err)
	}
	if err = shop.Catalog.Forget(ctx); err == nil {
		err = shop.Catalog.RebuildFilter(ctx)
	}
	if err != nil {
		_ = shop.Close() // it would report the same failure
		return nil, fmt.Errorf("cannot use %s: %w", redis.Label, err)
	}
	if err := shop.Open(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the sale in %s: %w", redis.Label, err), shop.Close())
	}
	mux := shop.Handler()
	mux.Handle("GET /metrics", metrics)
	server, err := Serve(ctx, addr, mux)
	if err != nil {
		return nil, errors.Join(err, shop.Close())
	}
	instance := &Instance{Shop: shop, Server: server}
	ctx, instance.stopAdopting = context.WithCancel(context.WithoutCancel(ctx))
	instance.adopting.Go(func() { adoptOutbox(ctx, cfg, shop.Catalog) })
	return instance, nil
}

// Close stops serving, and then stops the shop.
func (i *Instance) Close() error {
	i.stopAdopting()
	i.adopting.Wait()
	return errors.Join(i.Server.Close(), i.Shop.Close())
}
