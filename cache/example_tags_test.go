package cache_test

import (
	"context"
	"fmt"

	"github.com/shopcache/shopcache/cache"
)

// A listing reads its IDs from the database, and its rows through their Loader.
func Example_listing() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	cents := 450
	loadProduct := func(context.Context, int) (Product, error) { return Product{"Rye loaf", cents}, nil }
	selectIDs := func(context.Context, string) ([]int, error) { return []int{1}, nil }
	products, err := cache.New(client, cache.Config[int, Product]{Name: "product", Load: loadProduct})
	check(err)
	defer func() { check(products.Close()) }()

	listings, err := cache.New(client, cache.Config[string, map[int]Product]{
		Name: "listing",
		Load: func(ctx context.Context, category string) (map[int]Product, error) {
			ids, err := selectIDs(ctx, category)
			if err != nil {
				return nil, err
			}
			return products.GetMany(ctx, ids) // the listing now depends on these products
		},
	})
	check(err)
	defer func() { check(listings.Close()) }()
	fmt.Println(listings.Get(ctx, "bread"))

	cents = 390
	check(products.Invalidate(ctx, 1))
	fmt.Println(listings.Get(ctx, "bread"))
	// Output:
	// map[1:{Rye loaf 450}] <nil>
	// map[1:{Rye loaf 390}] <nil>
}

func ExampleLoader_InvalidateTags() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	cents := 450
	loadProduct := func(context.Context, int) (Product, error) { return Product{"Rye loaf", cents}, nil }

	products, err := cache.New(client, cache.Config[int, Product]{
		Name: "product",
		Load: loadProduct,
		Tags: func(int, Product) []string { return []string{"bakery"} },
	})
	check(err)
	defer func() { check(products.Close()) }()
	tiles, err := cache.New(client, cache.Config[int, string]{
		Name: "tile",
		Load: func(ctx context.Context, id int) (string, error) {
			p, err := products.Get(ctx, id) // the tile now depends on the product
			return fmt.Sprintf("%s, %d cents", p.Name, p.Cents), err
		},
	})
	check(err)
	defer func() { check(tiles.Close()) }()
	fmt.Println(tiles.Get(ctx, 1))

	cents = 390
	check(products.InvalidateTags(ctx, "bakery"))
	fmt.Println(tiles.Get(ctx, 1))
	// Output:
	// Rye loaf, 450 cents <nil>
	// Rye loaf, 390 cents <nil>
}
