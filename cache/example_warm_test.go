package cache_test

import (
	"context"
	"fmt"

	"github.com/shopcache/shopcache/cache"
)

func ExampleLoader_Warm() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	products, err := cache.New(client, cache.Config[int, Product]{
		Name: "product",
		Load: func(context.Context, int) (Product, error) { return Product{"Bagel", 120}, nil },
	})
	check(err)
	defer func() { check(products.Close()) }()
	onSale := func(yield func(int, error) bool) {
		for id := 1; id <= 300 && yield(id, nil); id++ {
			continue
		}
	}
	_, err = products.Get(ctx, 1)
	check(err)

	warmed, err := products.Warm(ctx, onSale, cache.WarmOptions{
		Rate:     2000, // keys a second
		Progress: func(so cache.Warmed) { fmt.Println(so.Loaded+so.Skipped, "ready") },
	})
	check(err)
	fmt.Printf("%+v\n", warmed)
	// Output:
	// 200 ready
	// 300 ready
	// {Loaded:299 Skipped:1 Failed:0}
}
