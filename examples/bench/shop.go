package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/stock"
)

const (
	shoppers     = 16
	coldRequests = 20_000
	warmRequests = 100_000
	changeEvery  = 100

	eagerBuyers = 64
	pacedBuyers = 256 // the most that wait at once; a later one's wait is charged too
	pacedTime   = 5 * time.Second

	queryCount  harness.Metric = "queries/1,000 requests"
	hitRate     harness.Metric = "% hits"
	coldHitRate harness.Metric = "% hits from cold"

	browseNote = "Browsing: one process of `examples/shop` on Redis and MariaDB, and 16 shoppers who each send a request when " +
		"their last is answered. Products follow a Zipf distribution with exponent 1.2 over 10,000. Every 100th request changes " +
		"a price, of a product drawn likewise; the rest read a product's page. The first 20,000 requests meet an empty cache " +
		"(\"from cold\"). **Then every product is read once,** and 100,000 requests are measured, in less than one TTL. " +
		"Hits are the prices' Loader's. Queries are MariaDB's own count of SELECT, INSERT, UPDATE and DELETE, with those of " +
		"the price changes, the outbox and the jobs; a ratio of 0.05 is 95% saved. The side without the library is " +
		"`examples/bench/plainshop`: the same routes straight on SQL."
	flashNote = "Flash sale: each request reserves one unit of one product for a new buyer, and the stock never runs out. " +
		"With the library it first passes the buyer's Limiter, which is a second trip to Redis; the other side has no limiter. " +
		"The rate is the greatest that 64 buyers reach. The latencies are from the next 5 s, at a fixed arrival rate of half " +
		"that side's own greatest, counted from when each request was due. The shop relays its journal into MariaDB meanwhile; " +
		"\"in MariaDB\" is the share of all orders that had got there by the end. Without the library an order is one transaction, " +
		"which MariaDB syncs to disk: an INSERT, and an UPDATE of the stock's row."
	relayed harness.Metric = "% in MariaDB"
)

type shopWork func(t *harness.Turn, rig *shopRig, c shopClient, withLibrary bool) (harness.Figures, error)

func shopRows(rig *shopRig) []harness.Row {
	return []harness.Row{
		browseRow(rig, "Transact", shopClient.changeInBulk, 98.5),
		browseRow(rig, "Transact and Refresh", shopClient.changeAndRefresh, 99.9),
		{
			Name:      "shop: flash sale over HTTP",
			Note:      flashNote,
			Metric:    harness.Rate,
			Also:      []harness.Metric{harness.P50, harness.P99, relayed},
			Limits:    map[harness.Metric]harness.Bound{harness.P99: harness.AtMost(10)},
			MaxRounds: 3,
			Sides:     rig.sides(flashSale, harness.Bound{}),
		},
		equalLoadRow(rig),
	}
}

func (r *shopRig) sides(work shopWork, target harness.Bound) []harness.Side {
	run := func(program string) func(*harness.Turn) (harness.Figures, error) {
		return func(t *harness.Turn) (harness.Figures, error) {
			client, err := r.open(t, program)
			if err != nil {
				return nil, err
			}
			return work(t, r, client, program == libraryShop)
		}
	}
	return []harness.Side{{Name: "with the library", Run: run(libraryShop)}, {Name: "without the library", Run: run(plainShop), Target: target}}
}

func browseRow(rig *shopRig, label string, change priceChanger, leastHits float64) harness.Row {
	return harness.Row{
		Name:      "shop: queries in browsing, prices changed through " + label,
		Note:      browseNote,
		Metric:    queryCount,
		Also:      []harness.Metric{hitRate, coldHitRate, harness.Rate},
		Limits:    map[harness.Metric]harness.Bound{hitRate: harness.AtLeast(leastHits)},
		MaxRounds: 1,
		Sides:     rig.sides(change.browse, harness.AtMost(0.05)),
	}
}

func (change priceChanger) browse(t *harness.Turn, rig *shopRig, c shopClient, withLibrary bool) (harness.Figures, error) {
	ranks := rand.NewZipf(rand.New(rand.NewPCG(6, 7)), 1.2, 1, shopProducts-1)
	visit := func(requests int) (harness.Figures, error) {
		ids := make([]int, requests)
		for n := range ids {
			ids[n] = 1 + int(ranks.Uint64())
		}
		before, err := tally(t, rig, c, withLibrary)
		if err != nil {
			return nil, err
		}
		figures, err := t.Measure(func() (int, error) {
			return requests, t.Each(requests, shoppers, func(n int) error {
				if n%changeEvery == changeEvery-1 {
					return change(c, ids[n], 100+n)
				}
				return c.view(ids[n])
			})
		})
		after, tallyErr := tally(t, rig, c, withLibrary)
		if err := errors.Join(err, tallyErr); err != nil {
			return nil, err
		}
		views := requests - requests/changeEvery
		figures[queryCount] = 1000 * (after.queries - before.queries) / float64(requests)
		figures[hitRate] = 100 * float64(after.hits-before.hits) / float64(views)
		if withLibrary {
			err = expect("reads of prices", after.hits+after.misses-before.hits-before.misses, views)
		}
		return figures, err
	}

	cold, err := visit(t.Size(coldRequests))
	if err != nil {
		return nil, err
	}
	if err := t.Each(t.Size(shopProducts), shoppers, func(n int) error { return c.view(1 + n) }); err != nil {
		return nil, err
	}
	figures, err := visit(t.Size(warmRequests))
	if err != nil {
		return nil, err
	}
	figures[coldHitRate] = cold[hitRate]
	return figures, nil
}

type shopTally struct {
	queries      float64
	hits, misses int64
}

func tally(t *harness.Turn, rig *shopRig, c shopClient, withLibrary bool) (shopTally, error) {
	var prices cache.Stats
	if withLibrary {
		stats, err := c.stats()
		if err != nil {
			return shopTally{}, err
		}
		prices = stats.Prices
	}
	queries, err := rig.queries(t.Context())
	return shopTally{queries, prices.LocalHits + prices.RedisHits, prices.Misses}, err
}

// equalLoadRow gives both sides the arrival rate that flashSale gives the side without the library.
func equalLoadRow(rig *shopRig) harness.Row {
	var rate float64 // found in the first turn, before that side's program starts
	sides := rig.sides(func(t *harness.Turn, rig *shopRig, c shopClient, withLibrary bool) (harness.Figures, error) {
		return sell(t, rig, c, withLibrary, func() (harness.Figures, int, error) {
			const warmUp = 4 * eagerBuyers // opens the connections
			if err := t.Each(warmUp, eagerBuyers, c.reserveAs("early-")); err != nil {
				return nil, 0, err
			}
			figures, paced, err := t.Pace(rate, t.Span(pacedTime), pacedBuyers, c.reserveAs("paced-"))
			return figures, warmUp + paced, err
		})
	}, harness.AtMost(0.7))
	withLibrary := sides[0].Run
	sides[0].Run = func(t *harness.Turn) (harness.Figures, error) {
		if rate == 0 {
			plain, err := rig.open(t, plainShop)
			if err != nil {
				return nil, err
			}
			greatest, _, err := plain.greatestRate(t)
			if err != nil {
				return nil, err
			}
			rate = greatest / 2
		}
		return withLibrary(t)
	}
	return harness.Row{
		Name:      "shop: flash sale over HTTP, at the rate that the database alone can take",
		Note:      "That rate is half the greatest that the side without the library reaches, since at its greatest a queue only grows.",
		Metric:    harness.P99,
		Also:      []harness.Metric{harness.P50, harness.Rate},
		MaxRounds: 3,
		Sides:     sides,
	}
}

func (c shopClient) reserveAs(prefix string) func(n int) error {
	return func(n int) error { return c.reserve(prefix + shortID(n)) }
}

func (c shopClient) greatestRate(t *harness.Turn) (rate float64, orders int, err error) {
	t.Stretch(3)
	figures, orders, err := t.Drive(harness.Load{Goroutines: eagerBuyers, Op: c.reserveAs("eager-")})
	return figures[harness.Rate], orders, err
}

func flashSale(t *harness.Turn, rig *shopRig, c shopClient, withLibrary bool) (harness.Figures, error) {
	return sell(t, rig, c, withLibrary, func() (harness.Figures, int, error) {
		greatest, eager, err := c.greatestRate(t)
		if err != nil {
			return nil, 0, err
		}
		figures, paced, err := t.Pace(greatest/2, t.Span(pacedTime), pacedBuyers, c.reserveAs("paced-"))
		if err != nil {
			return nil, 0, err
		}
		figures[harness.Rate] = greatest
		return figures, eager + paced, nil
	})
}

// sell stocks the shop, lets the buyers in, and checks that it has all their orders.
func sell(t *harness.Turn, rig *shopRig, c shopClient, withLibrary bool, buyers func() (harness.Figures, int, error)) (harness.Figures, error) {
	table := "orders"
	if withLibrary {
		table = "shopcache_demo_orders"
		if err := restock(t); err != nil {
			return nil, fmt.Errorf("add units to the shop's sale: %w", err)
		}
	}
	figures, orders, err := buyers()
	if err != nil {
		return nil, err
	}
	var rows int64
	if err := rig.admin.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM shop."+table).Scan(&rows); err != nil {
		return nil, err
	}
	figures[relayed] = 100 * float64(rows) / float64(orders)
	if !withLibrary {
		return figures, expect("orders in MariaDB", rows, orders)
	}
	stats, err := c.stats()
	if err != nil {
		return nil, err
	}
	return figures, expect("accepted orders", stats.Stock.Accepted, orders)
}

// restock adds to the shop's 500 units as a back office would, through a Store of its own.
func restock(t *harness.Turn) error {
	client, err := newRueidis(t)
	if err != nil {
		return err
	}
	store, err := stock.New(client, stock.Config{Name: shopSale, RedisTimeout: patience})
	if err != nil {
		return err
	}
	err = store.Adjust(t.Context(), stock.Adjustment{ID: "bench", SKU: strconv.Itoa(flashProduct), Delta: plentyOfUnits})
	return errors.Join(err, store.Close())
}
