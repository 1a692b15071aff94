package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/stock"
)

const (
	stockGoroutines = 256
	plentyOfUnits   = 1_000_000_000
	fewUnits        = 500
	sampleOrders    = 100_000

	redisBytes harness.Metric = "B/order"
)

type stockWork func(*harness.Turn, sale, seller) (harness.Figures, error)

var plainSale = sale{skus: 1, units: plentyOfUnits, goroutines: stockGoroutines, id: shortID, shards: 1}

func stockRows() []harness.Row {
	plain := plainSale
	limited, sharded, scarce, wide, alone, few, long := plain, plain, plain, plain, plain, plain, plain
	limited.perBuyer = 1
	sharded.shards = 4
	scarce.units = fewUnits
	wide.skus = 5_000
	alone.goroutines = 1
	few.goroutines = 16
	far, farFew := plain, few
	far.latency, farFew.latency = time.Millisecond, time.Millisecond
	long.id = uuid
	longLimited := long
	longLimited.perBuyer = 1

	atLeast, none := harness.AtLeast, harness.Bound{}
	return []harness.Row{
		deductRow("one SKU", plain, keepSelling, atLeast(3.5), atLeast(2)),
		deductRow("buyer limit", limited, keepSelling, atLeast(2.7), atLeast(1.4)),
		deductRow("4 shards", sharded, keepSelling, atLeast(3), atLeast(1.1)),
		deductRow("refusals after sell-out", scarce, keepRefusing, atLeast(5), atLeast(1.8)),
		deductRow("5,000 SKUs", wide, keepSelling, atLeast(1.3), atLeast(1)),
		deductRow("no crowd", alone, keepSelling, none, atLeast(0.5)),
		deductRow("small crowd", few, keepSelling, none, atLeast(0.8)),
		farRow(far),
		farRow(farFew),
		orderMemoryRow("8-byte IDs", plain, harness.AtMost(211)),
		orderMemoryRow("8-byte IDs, buyer limit", limited, harness.AtMost(277)),
		orderMemoryRow("UUIDs", long, none),
		orderMemoryRow("UUIDs, buyer limit", longLimited, none),
	}
}

func (s sale) side(name string, open sellerOpener, work stockWork, target harness.Bound) harness.Side {
	return harness.Side{Name: name, Target: target, Run: func(t *harness.Turn) (harness.Figures, error) {
		shop, err := open(t, s)
		if err != nil {
			return nil, err
		}
		return work(t, s, shop)
	}}
}

// expectSold checks that Redis has sold one unit for each accepted order.
func (s seller) expectSold(accepted int) error {
	sold, err := s.sold()
	if err != nil {
		return fmt.Errorf("count the units sold: %w", err)
	}
	return expect("units sold", sold, accepted)
}

func deductRow(label string, s sale, work stockWork, overGoRedis, overRueidis harness.Bound) harness.Row {
	callers := "1 goroutine"
	if s.goroutines > 1 {
		callers = fmt.Sprintf("%d goroutines", s.goroutines)
	}
	return orderRow(fmt.Sprintf("Deduct, %s, %s", label, callers),
		s.side("shopcache, journal on", openStore, work, harness.Bound{}),
		s.side("textbook script on go-redis", openTextbookOnGoRedis, work, overGoRedis),
		s.side("textbook script on rueidis", openTextbookOnRueidis, work, overRueidis))
}

func farRow(s sale) harness.Row {
	return orderRow(fmt.Sprintf("Deduct, %v from Redis, %d goroutines", s.latency, s.goroutines),
		s.side("shopcache, journal on", openStore, keepSelling, harness.Bound{}),
		s.side("textbook script on rueidis", openTextbookOnRueidis, keepSelling, harness.Bound{}))
}

func keepSelling(t *harness.Turn, s sale, shop seller) (harness.Figures, error) {
	figures, calls, err := driveOrders(t, shop.redis, s.goroutines, shop.buy)
	if err != nil {
		return nil, err
	}
	return figures, shop.expectSold(calls)
}

// keepRefusing sells every unit, and measures the orders that follow. They all
// go to Redis: none is spared by SoldOut.
func keepRefusing(t *harness.Turn, s sale, shop seller) (harness.Figures, error) {
	accepted := int(s.units)
	if err := t.Each(accepted, s.goroutines, shop.buy); err != nil {
		return nil, err
	}
	figures, _, err := driveOrders(t, shop.redis, s.goroutines, func(n int) error {
		if err := shop.buy(accepted + n); !errors.Is(err, stock.ErrInsufficient) {
			return errors.Join(errors.New("a late order was not refused as sold out"), err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return figures, shop.expectSold(accepted)
}

func orderMemoryRow(label string, s sale, limit harness.Bound) harness.Row {
	return harness.Row{
		Name:      "stock: Redis memory over 100,000 orders, " + label,
		Metric:    redisBytes,
		Limits:    map[harness.Metric]harness.Bound{redisBytes: limit},
		MaxRounds: 1,
		Sides: []harness.Side{
			s.side("shopcache, journal on", openStore, weighOrders, harness.Bound{}),
			s.side("textbook script, which keeps only the buyer", openTextbookOnRueidis, weighOrders, harness.Bound{}),
		},
	}
}

func weighOrders(t *harness.Turn, s sale, shop seller) (harness.Figures, error) {
	// The first orders load the scripts and open the connections.
	first, orders := s.goroutines, t.Size(sampleOrders)
	if err := t.Each(first, s.goroutines, shop.buy); err != nil {
		return nil, err
	}
	before, err := redisMemory(t)
	if err != nil {
		return nil, err
	}
	if err := t.Each(orders, s.goroutines, func(n int) error { return shop.buy(first + n) }); err != nil {
		return nil, err
	}
	after, err := redisMemory(t)
	if err != nil {
		return nil, err
	}
	return harness.Figures{redisBytes: (after - before) / float64(orders)}, shop.expectSold(first + orders)
}

// redisMemory returns the bytes that Redis has allocated.
func redisMemory(t *harness.Turn) (float64, error) {
	info, err := readInfo(t.Context(), t.Admin())
	return info.number("used_memory"), err
}
