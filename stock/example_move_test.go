package stock_test

import (
	"context"
	"fmt"

	"github.com/shopcache/shopcache/stock"
)

// openRegion returns a store on a Redis of its own.
func openRegion() (store *stock.Store, closeAll func()) {
	client, disconnect := connect()
	store, err := stock.New(client, stock.Config{Name: "shop"})
	check(err)
	return store, func() { check(store.Close()); disconnect() }
}

func ExampleStore_CreateAbsent() {
	ctx := context.Background()
	store, closeAll := openRegion()
	defer closeAll()
	products := []stock.Item{{SKU: "cake", Units: 500}, {SKU: "stollen", Units: 50}}

	check(store.CreateAbsent(ctx, products...)) // at every start, or on a timer
	check(store.Delete(ctx, "stollen"))
	check(store.CreateAbsent(ctx, products...)) // stollen stays deleted

	// Next winter, because someone decided so:
	check(store.Recreate(ctx, stock.Item{SKU: "stollen", Units: 80}))
	fmt.Println(store.Level(ctx, "stollen"))
	// Output: {80 0 0} <nil>
}

func ExampleStore_Move() {
	ctx := context.Background()
	west, closeWest := openRegion()
	defer closeWest()
	east, closeEast := openRegion()
	defer closeEast()
	check(west.Create(ctx, stock.Item{SKU: "cake", Units: 100}))

	check(east.CreateAbsent(ctx, stock.Item{SKU: "cake"})) // both need the SKU
	check(west.Move(ctx, east, stock.Move{ID: "van-17", SKU: "cake", Units: 40}))

	// At start-up and on a timer, finish what a crash or a partition cut short.
	open, err := west.InTransit(ctx)
	check(err)
	for _, transit := range open {
		check(west.Move(ctx, east, transit.Move))
	}

	fmt.Println(west.Level(ctx, "cake"))
	fmt.Println(east.Level(ctx, "cake"))
	// Output:
	// {60 0 0} <nil>
	// {40 0 0} <nil>
}
