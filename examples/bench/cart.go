package main

import (
	"fmt"
	"strconv"

	"github.com/shopcache/shopcache/examples/bench/harness"
)

const (
	cartGoroutines = 64
	// remembered is how many updates a cart keeps the IDs of. One that has had
	// so many is as large as it gets.
	remembered = 64
)

// A shopping is the carts of one row. Each update adds a unit to one line.
type shopping struct {
	owners, skus []string
	goroutines   int
}

func newShopping(owners, lines, goroutines int) shopping {
	names := func(prefix string, count int) []string {
		list := make([]string, count)
		for i := range list {
			list[i] = prefix + strconv.Itoa(i)
		}
		return list
	}
	return shopping{names("shopper-", owners), names("sku-", lines), goroutines}
}

// A cartKeeper is one side's way to keep carts.
type cartKeeper struct {
	fill  func(owner string) error // gives the cart one unit of every SKU
	add   func(owner, sku string) error
	units func(owner string) (int64, error)
}

type cartOpener func(*harness.Turn, shopping) (cartKeeper, error)

func cartRows() []harness.Row {
	small := newShopping(4*cartGoroutines, 10, cartGoroutines)
	shared := newShopping(1, 10, cartGoroutines)
	large := newShopping(cartGoroutines/4, 500, cartGoroutines)
	none := harness.Bound{}
	return []harness.Row{
		throughputRow("cart: Update, 10 lines, 64 goroutines", []harness.Side{
			small.side("shopcache", openCarts, none),
			small.side("HINCRBY, PEXPIRE and HGETALL on rueidis", openHashesOnRueidis, harness.AtLeast(0.55)),
			small.side("HINCRBY, PEXPIRE and HGETALL on go-redis", openHashesOnGoRedis, none),
		}),
		throughputRow("cart: Update, one contended owner, 64 goroutines", []harness.Side{
			shared.side("shopcache", openCarts, none),
			shared.side("WATCH/MULTI on go-redis", openWatchedHashes, none),
		}),
		throughputRow("cart: Update, 500 lines, 64 goroutines", []harness.Side{
			large.side("shopcache", openCarts, none),
			large.side("HINCRBY, PEXPIRE and HGETALL on rueidis", openHashesOnRueidis, none),
		}),
	}
}

func (s shopping) side(name string, open cartOpener, target harness.Bound) harness.Side {
	return harness.Side{Name: name, Target: target, Run: func(t *harness.Turn) (harness.Figures, error) {
		carts, err := open(t, s)
		if err != nil {
			return nil, err
		}
		return s.keepAdding(t, carts)
	}}
}

// keepAdding measures carts in their steady state, and checks that every update counted once.
func (s shopping) keepAdding(t *harness.Turn, carts cartKeeper) (harness.Figures, error) {
	owners := s.owners[:t.Size(len(s.owners))]
	add := func(n int) error { return carts.add(owners[n%len(owners)], s.skus[scatter(n, len(s.skus))]) }
	if err := t.Each(len(owners), s.goroutines, func(n int) error { return carts.fill(owners[n]) }); err != nil {
		return nil, err
	}
	earlier := remembered * len(owners)
	if err := t.Each(earlier, min(s.goroutines, len(owners)), add); err != nil {
		return nil, err
	}
	figures, calls, err := t.Drive(harness.Load{Goroutines: s.goroutines, Latency: true, Op: add})
	if err != nil {
		return nil, err
	}
	var total int64
	for _, owner := range owners {
		units, err := carts.units(owner)
		if err != nil {
			return nil, fmt.Errorf("read a cart back: %w", err)
		}
		total += units
	}
	return figures, expect("units in carts", total, len(owners)*len(s.skus)+earlier+calls)
}
