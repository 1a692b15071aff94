package cache_test

import (
	"context"
	"fmt"

	"github.com/shopcache/shopcache/cache"
)

func ExampleInvalidator() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	cents := 450
	prices, err := cache.New(client, cache.Config[int, int]{
		Name: "price",
		Load: func(context.Context, int) (int, error) { return cents, nil },
	})
	check(err)
	defer func() { check(prices.Close()) }()
	fmt.Println(prices.Get(ctx, 7))
	cents = 390

	invalidator, err := cache.NewInvalidator(client, cache.InvalidatorConfig{Name: "price"})
	check(err)
	defer func() { check(invalidator.Close()) }()
	err = invalidator.Invalidate(ctx, "7") // nil: Redis has it
	check(err)

	fmt.Println(prices.Strict().Get(ctx, 7))
	// Output:
	// 450 <nil>
	// 390 <nil>
}
