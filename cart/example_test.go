package cart_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/testkit/miniserver"
)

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

	carts, err := cart.New(client, cart.Config{Name: "shop"})
	check(err)
	defer func() { check(carts.Close()) }()

	for range 2 { // the phone sends its request twice
		_, err = carts.Update(ctx, "ada", cart.Once("request-1"),
			cart.Add("bagel", 6),
			cart.Add("cake", 1).WithVariant("Happy birthday").WithAttributes("cents=2400"))
		check(err)
	}

	current, err := carts.Get(ctx, "ada")
	check(err)
	for _, line := range current.Lines {
		fmt.Printf("%d %s %q %q\n", line.Quantity, line.SKU, line.Variant, line.Attributes)
	}
	// Output:
	// 6 bagel "" ""
	// 1 cake "Happy birthday" "cents=2400"
}

func ExampleStore_Merge() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	carts, err := cart.New(client, cart.Config{Name: "shop", MaxQuantity: 5})
	check(err)
	defer func() { check(carts.Close()) }()
	_, err = carts.Update(ctx, "guest-7", cart.Add("bagel", 4))
	check(err)
	_, err = carts.Update(ctx, "ada", cart.Add("bagel", 3))
	check(err)

	merged, err := carts.Merge(ctx, "guest-7", "ada", cart.MergeAdd)
	check(err) // or call it again
	for _, line := range merged.Cut {
		fmt.Println("no room for", line.Quantity, line.SKU)
	}
	fmt.Println(merged.Cart.Lines[0].Quantity)
	// Output:
	// no room for 2 bagel
	// 5
}
