package main

import (
	"context"
	"errors"
	"time"

	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

const (
	expiringHolds = 100_000

	lateness harness.Metric = "ms late"
)

// sceneRows are those of stock that need more than one Store and Deduct.
func sceneRows() []harness.Row {
	none := harness.Bound{}
	holds := plainSale
	holds.confirms = true
	paid := orderRow("Reserve then Confirm, 256 goroutines",
		holds.side("Reserve then Confirm", openStore, keepSelling, none),
		plainSale.side("Deduct", openStore, keepSelling, harness.AtLeast(0.4)))
	replicated := orderRow("Deduct with one replica, 256 goroutines",
		plainSale.side("waiting for it", openReplicated(0), keepSelling, none),
		plainSale.side("MinReplicas: -1", openReplicated(-1), keepSelling, harness.AtLeast(0.8)))
	paid.Against, replicated.Against = harness.Itself, harness.Itself

	crowd := plainSale
	crowd.shards, crowd.goroutines = 0, 6*stockGoroutines
	return []harness.Row{
		paid,
		replicated,
		orderRow("Deduct, 40 instances, 256 goroutines in all",
			plainSale.side("shopcache, journal on", openMany(largeFleet, openStore), keepSelling, none),
			plainSale.side("textbook script on rueidis", openMany(largeFleet, openTextbookOnRueidis), keepSelling, harness.AtLeast(0.9))),
		{
			Name: "stock: Redis CPU on 6 primaries, 256 goroutines for each", Metric: redisCPU, Also: []harness.Metric{harness.P99, ownCPU}, MaxRounds: 1,
			Against: harness.Itself, Note: "The textbook script runs on one server, since one SKU's keys are in one slot.",
			Sides: []harness.Side{
				crowd.side("shopcache, journal on", openOnCluster(6), keepSelling, none),
				plainSale.side("textbook script on rueidis", openTextbookOnRueidis, keepSelling, harness.AtMost(1)),
			},
		},
		{
			Name: "stock: 100,000 holds that expire together", Against: harness.Nothing, Metric: lateness, Also: []harness.Metric{redisCPU, ownCPU},
			Limits: map[harness.Metric]harness.Bound{lateness: harness.AtMost(1000)}, MaxRounds: 1,
			Sides: []harness.Side{{Name: "shopcache, journal on", Run: timeExpiry}},
		},
	}
}

func openReplicated(minReplicas int) sellerOpener {
	return func(t *harness.Turn, s sale) (seller, error) {
		primary, _, err := launchReplicated(t)
		if err != nil {
			return seller{}, err
		}
		client, err := connect(t, primary)
		if err != nil {
			return seller{}, err
		}
		s.minReplicas = minReplicas
		return openStoreOn(t, client, s)
	}
}

// openMany opens several instances, each with a client of its own, which share the callers.
func openMany(instances int, open sellerOpener) sellerOpener {
	return func(t *harness.Turn, s sale) (seller, error) {
		shops := make([]seller, instances)
		for i := range shops {
			var err error
			if shops[i], err = open(t, s); err != nil {
				return seller{}, err
			}
		}
		fleet := shops[0]
		fleet.buy = func(n int) error { return shops[n%s.goroutines%instances].buy(n) }
		return fleet, nil
	}
}

func openOnCluster(primaries int) sellerOpener {
	return func(t *harness.Turn, s sale) (seller, error) {
		cluster, err := redistest.LaunchCluster(primaries)
		if err != nil {
			return seller{}, err
		}
		closeWithTurn(t, cluster.Close)
		client, err := connect(t, cluster.ClientOption())
		if err != nil {
			return seller{}, err
		}
		return openStoreOn(t, client, s)
	}
}

// timeExpiry measures from the last hold's deadline until all units are back.
func timeExpiry(t *harness.Turn) (harness.Figures, error) {
	client, err := newRueidis(t)
	if err != nil {
		return nil, err
	}
	store, err := plainSale.newStore(t, client)
	if err != nil {
		return nil, err
	}
	if err := store.Create(t.Context(), stock.Item{SKU: "tv", Units: plentyOfUnits}); err != nil {
		return nil, err
	}

	holds, deadline := t.Size(expiringHolds), time.Now().Add(t.Span(5*time.Second))
	err = t.Each(holds, stockGoroutines, func(n int) error {
		order := stock.Order{ID: shortID(n), Buyer: shortID(n), Lines: []stock.Line{{SKU: "tv", Units: 1}}}
		order.HoldTTL = max(time.Until(deadline), time.Millisecond)
		_, err := store.Reserve(context.Background(), order)
		return err
	})
	if err != nil {
		return nil, err
	}
	time.Sleep(time.Until(deadline))

	began, ownBefore := time.Now(), processTime()
	redisBefore, errBefore := redisSeconds(t, client)
	err = waitUntil("the units came back", func() (bool, error) {
		time.Sleep(5 * time.Millisecond)
		level, err := store.Level(t.Context(), "tv")
		return level.Available == plentyOfUnits, err
	})
	late, own := time.Since(began), processTime()-ownBefore
	redisAfter, errAfter := redisSeconds(t, client)
	return harness.Figures{
		lateness: late.Seconds() * 1000,
		redisCPU: 1e6 * (redisAfter - redisBefore) / float64(holds),
		ownCPU:   1e6 * own.Seconds() / float64(holds),
	}, errors.Join(err, errBefore, errAfter)
}
