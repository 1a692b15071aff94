package main

import (
	"errors"
	"fmt"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

const (
	catalogueSKUs = 10_000
	// widePrimaries is the size of the Cluster whose CPU time is compared with one server's.
	widePrimaries = 6
)

func stockClusterRows() []harness.Row {
	crowded := plainSale
	crowded.shards, crowded.goroutines = 0, widePrimaries*stockGoroutines
	return []harness.Row{{
		Name:      fmt.Sprintf("stock: Redis CPU an order, one SKU, %d goroutines for each primary", stockGoroutines),
		Metric:    redisCPU,
		MaxRounds: 3,
		Sides: []harness.Side{
			{Name: fmt.Sprintf("shopcache on %d primaries, journal on", widePrimaries), Run: func(t *harness.Turn) (harness.Figures, error) {
				return sellOnCluster(t, widePrimaries, crowded)
			}},
			plainSale.side("textbook script on one server", openTextbookOnRueidis, timeRedis, harness.AtMost(1)),
		},
	}, {
		Name:      "stock: Create of 10,000 SKUs",
		Against:   harness.Itself,
		Metric:    harness.Time,
		MaxRounds: 3,
		Sides: []harness.Side{
			{Name: "3 primaries", Run: func(t *harness.Turn) (harness.Figures, error) {
				client, _, err := launchCluster(t, 3)
				if err != nil {
					return nil, err
				}
				return timeCreate(t, client)
			}},
			{Name: "one server", Target: harness.AtMost(3), Run: func(t *harness.Turn) (harness.Figures, error) {
				client, err := newRueidis(t)
				if err != nil {
					return nil, err
				}
				return timeCreate(t, client)
			}},
		},
	}}
}

// launchCluster starts a Cluster for one turn, and returns a client and the primaries' addresses.
func launchCluster(t *harness.Turn, primaries int) (rueidis.Client, []string, error) {
	cluster, err := redistest.LaunchCluster(primaries)
	if err != nil {
		return nil, nil, err
	}
	closeWithTurn(t, cluster.Close)
	client, err := connect(t, cluster.ClientOption())
	return client, cluster.Addrs(), err
}

// timeRedis measures the CPU time that the common server spends on an order.
func timeRedis(t *harness.Turn, s sale, shop seller) (harness.Figures, error) {
	before, after, orders, err := sellMeasured(t, s, shop, t.Admin(), []string{t.Addr()})
	if err != nil {
		return nil, err
	}
	return harness.Figures{redisCPU: 1e6 * (after[0].cpuSeconds - before[0].cpuSeconds) / float64(orders)}, nil
}

func timeCreate(t *harness.Turn, client rueidis.Client) (harness.Figures, error) {
	store, err := stock.New(client, stock.Config{Name: "bench", Journal: true, RedisTimeout: patience})
	if err != nil {
		return nil, err
	}
	t.Cleanup(store.Close)
	// The first SKU makes the store and opens the connections.
	if err := store.Create(t.Context(), stock.Item{SKU: "first"}); err != nil {
		return nil, err
	}

	skus := sale{skus: catalogueSKUs}.skuNames(t)
	items := make([]stock.Item, len(skus))
	for i, sku := range skus {
		items[i] = stock.Item{SKU: sku, Units: fewUnits}
	}
	figures, err := t.Measure(func() (int, error) { return len(items), store.Create(t.Context(), items...) })
	if err != nil {
		return nil, err
	}
	levels, err := store.Levels(t.Context(), skus)
	return figures, errors.Join(err, expect("SKUs", int64(len(levels)), len(skus)))
}
