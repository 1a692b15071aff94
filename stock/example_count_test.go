package stock_test

import (
	"context"
	"fmt"

	"github.com/shopcache/shopcache/stock"
)

func ExampleStore_Count() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	store, err := stock.New(client, stock.Config{Name: "shop"})
	check(err)
	defer func() { check(store.Close()) }()
	check(store.Create(ctx, stock.Item{SKU: "cake", Units: 100}))
	_, err = store.Reserve(ctx, stock.Order{ID: "1001", Buyer: "ada", Lines: []stock.Line{{SKU: "cake", Units: 5}}})
	check(err)

	level, err := store.Count(ctx, stock.Count{ID: "stocktake-31", SKU: "cake", OnHand: 3})
	check(err)
	if level.Available < 0 {
		for hold, err := range store.Holds(ctx, "cake") {
			check(err)
			fmt.Println(hold.Buyer, "holds", hold.Units) // decide whom to cancel
		}
	}
	fmt.Printf("%+v\n", level)
	// Output:
	// ada holds 5
	// {Available:-2 Held:5 Sold:0}
}

func ExampleStore_SetBackorderLimit() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	store, err := stock.New(client, stock.Config{Name: "shop"})
	check(err)
	defer func() { check(store.Close()) }()

	check(store.Create(ctx, stock.Item{SKU: "cake", Units: 2}))
	check(store.SetBackorderLimit(ctx, "cake", 50))
	receipt, err := store.Deduct(ctx, stock.Order{ID: "1001", Buyer: "ada", Lines: []stock.Line{{SKU: "cake", Units: 5}}})
	check(err)
	fmt.Println(receipt.Backordered) // 3 of the 5 ship later
	// Output: [{cake 3}]
}
