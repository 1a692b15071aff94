package cache_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/miniserver"
)

type Product struct {
	Name  string
	Cents int
}

// connect stands in for rueidis.NewClient with the address of a real server.
func connect() (client rueidis.Client, disconnect func()) {
	server, err := miniserver.Start()
	check(err)
	client, err = rueidis.NewClient(server.ClientOption())
	check(err)
	return client, func() { client.Close(); server.Close() }
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	table := map[int]Product{1: {"Rye loaf", 450}}

	products, err := cache.New(client, cache.Config[int, Product]{
		Name: "product",
		Load: func(_ context.Context, id int) (Product, error) {
			product, ok := table[id]
			if !ok {
				return Product{}, cache.ErrNotFound
			}
			return product, nil
		},
	})
	check(err)
	defer func() { check(products.Close()) }()

	fmt.Println(products.Get(ctx, 1))
	fmt.Println(products.Get(ctx, 2))

	table[1] = Product{"Rye loaf", 390}
	check(products.Invalidate(ctx, 1))
	fmt.Println(products.Get(ctx, 1))
	// Output:
	// {Rye loaf 450} <nil>
	// { 0} cache: not found
	// {Rye loaf 390} <nil>
}

func ExampleLoader_GetMany() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	selectProducts := func(_ context.Context, ids []int) (map[int]Product, error) {
		fmt.Println("query for", ids)
		return map[int]Product{1: {"Rye loaf", 450}, 2: {"Bagel", 120}}, nil
	}

	products, err := cache.New(client, cache.Config[int, Product]{
		Name:                 "product",
		LoadMany:             selectProducts,
		TTL:                  10 * time.Minute,
		StaleWhileRevalidate: time.Minute,
		StaleIfError:         time.Hour,
	})
	check(err)
	defer func() { check(products.Close()) }()

	fmt.Println(products.GetMany(ctx, []int{1, 2, 3}))
	fmt.Println(products.GetMany(ctx, []int{2, 3}))
	// Output:
	// query for [1 2 3]
	// map[1:{Rye loaf 450} 2:{Bagel 120}] <nil>
	// map[2:{Bagel 120}] <nil>
}

func ExampleLoader_Write() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	row := Product{"Rye loaf", 450}
	updatePrice := func(ctx context.Context, _, cents int) (Product, error) {
		row.Cents = cents
		return row, ctx.Err()
	}
	products, err := cache.New(client, cache.Config[int, Product]{
		Name: "product",
		Load: func(context.Context, int) (Product, error) { return row, nil },
	})
	check(err)
	defer func() { check(products.Close()) }()

	err = products.Write(ctx, 1, func(ctx context.Context) (Product, error) {
		return updatePrice(ctx, 1, 390) // commits, and returns the new row
	})
	if err != nil && !errors.Is(err, cache.ErrPending) {
		fmt.Println("the price was not changed:", err)
	}

	fmt.Println(products.Strict().Get(ctx, 1))
	fmt.Println("loads:", products.Stats().Loads)
	// Output:
	// {Rye loaf 390} <nil>
	// loads: 0
}
