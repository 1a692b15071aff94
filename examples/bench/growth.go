package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/examples/bench/harness"
)

const (
	largeFleet = 10 * fleetSize

	fleetNote = "The instances are Loaders or Stores in one process, each with its own client, and share the callers. " +
		"So a larger fleet sends smaller batches, and an invalidation's time includes every instance hearing of it."
)

func growthRows() []harness.Row {
	limited := plainSale
	limited.perBuyer = 1
	return append([]harness.Row{
		keysGrowthRow("local hit", 10*roomyLocal, func(keys int) cacheWork { return localHits(keys, 1) }),
		keysGrowthRow("Redis hit", noLocal, redisHits),
		ordersGrowthRow("no limit", plainSale),
		ordersGrowthRow("buyer limit", limited),
		fleetGrowthRow("Redis hit", fleetHits),
		fleetGrowthRow("Invalidate", fleetInvalidations),
		fleetGrowthRow("Deduct", fleetOrders),
	}, clusterRows()...)
}

// growthRow compares the cost of an operation at ten times the size with that at one.
func growthRow(name string, tenfold, base harness.Side) harness.Row {
	return harness.Row{
		Name:      "growth: ten times the " + name,
		Against:   harness.Itself,
		Metric:    harness.Time,
		Also:      []harness.Metric{harness.Allocs},
		MaxRounds: 3,
		Sides:     []harness.Side{tenfold, base},
	}
}

func keysGrowthRow(label string, localSize int, work func(keys int) cacheWork) harness.Row {
	side := func(name string, keys int) harness.Side {
		return cacheSides(cacheSetup{msgpackCodec, localSize}, []cacheSide{{name: name, open: openShopcache}}, work(keys))[0]
	}
	return growthRow("keys, "+label, side("100,000 keys", 10*catalogSize), side("10,000 keys", catalogSize))
}

func ordersGrowthRow(label string, s sale) harness.Row {
	return growthRow("orders, "+label,
		s.side("the 100,000 after 1,000,000", openStore, sellAfter(1_000_000), harness.Bound{}),
		s.side("the 100,000 after 100,000", openStore, sellAfter(100_000), harness.AtMost(1.2)))
}

// sellAfter times a sample of orders in a store that already has so many.
func sellAfter(earlier int) stockWork {
	return func(t *harness.Turn, s sale, shop seller) (harness.Figures, error) {
		first, orders := t.Size(earlier), t.Size(sampleOrders)
		if err := t.Each(first, s.goroutines, shop.buy); err != nil {
			return nil, err
		}
		figures, err := t.Measure(func() (int, error) {
			return orders, t.Each(orders, s.goroutines, func(n int) error { return shop.buy(first + n) })
		})
		if err != nil {
			return nil, err
		}
		return figures, shop.expectSold(first + orders)
	}
}

func fleetGrowthRow(label string, work func(t *harness.Turn, instances int) (harness.Figures, error)) harness.Row {
	side := func(instances int) harness.Side {
		return harness.Side{
			Name: fmt.Sprintf("%d instances", instances),
			Run:  func(t *harness.Turn) (harness.Figures, error) { return work(t, instances) },
		}
	}
	row := growthRow("instances, "+label, side(largeFleet), side(fleetSize))
	row.Note = fleetNote
	return row
}

func openLoaders(t *harness.Turn, instances, localSize int, src *source) ([]*cache.Loader[string, product], error) {
	loaders := make([]*cache.Loader[string, product], instances)
	for i := range loaders {
		var err error
		if loaders[i], err = newLoader(t, cacheSetup{msgpackCodec, localSize}, cache.Config[string, product]{Load: src.load}); err != nil {
			return nil, err
		}
	}
	return loaders, nil
}

func fleetHits(t *harness.Turn, instances int) (harness.Figures, error) {
	src := new(source)
	loaders, err := openLoaders(t, instances, noLocal, src)
	if err != nil {
		return nil, err
	}
	return redisHits(catalogSize)(t, reader{read: func(key string, id int) error {
		p, err := loaders[id%instances].Get(context.Background(), key)
		return p.check(id, err)
	}}, src)
}

func fleetInvalidations(t *harness.Turn, instances int) (harness.Figures, error) {
	loaders, err := openLoaders(t, instances, defaultLocal, new(source))
	if err != nil {
		return nil, err
	}
	keys := productKeys(catalogSize)
	figures, _, err := t.Drive(harness.Load{Goroutines: cacheGoroutines, Op: func(n int) error {
		return loaders[scatter(n, instances)].Invalidate(context.Background(), keys[n%len(keys)])
	}})
	if err == nil && slices.ContainsFunc(loaders, func(l *cache.Loader[string, product]) bool { return !l.Stats().Subscribed }) {
		err = errors.New("an instance stopped hearing the invalidations")
	}
	return figures, err
}

func fleetOrders(t *harness.Turn, instances int) (harness.Figures, error) {
	fleet, err := openMany(instances, openStore)(t, plainSale)
	if err != nil {
		return nil, err
	}
	return keepSelling(t, plainSale, fleet)
}
