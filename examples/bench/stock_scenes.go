package main

import (
	"context"
	"errors"
	"time"

	"github.com/shopcache/shopcache/examples/bench/harness"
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
	paid.Against = harness.Itself

	return []harness.Row{
		paid,
		orderRow("Deduct, 40 instances, 256 goroutines in all",
			plainSale.side("shopcache, journal on", openMany(largeFleet, openStore), keepSelling, none),
			plainSale.side("textbook script on rueidis", openMany(largeFleet, openTextbookOnRueidis), keepSelling, harness.AtLeast(0.9))),
		{
			Name: "stock: 100,000 holds that expire together", Against: harness.Nothing, Metric: lateness, Also: []harness.Metric{redisCPU, ownCPU},
			Limits: map[harness.Metric]harness.Bound{lateness: harness.AtMost(1000)}, MaxRounds: 1,
			Sides: []harness.Side{{Name: "shopcache, journal on", Run: timeExpiry}},
		},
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
