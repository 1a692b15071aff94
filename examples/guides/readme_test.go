package guides_test

import (
	"context"
	"fmt"
	"log"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cache"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func selectPrice(context.Context, int) (int, error) { return 450, nil }

// This example is compiled and not run, since it names a fixed port.
func Example() {
	ctx := context.Background()
	client, err := shopcache.Connect("localhost:6379")
	check(err)
	defer client.Close()

	prices, err := cache.New(client, cache.Config[int, int]{Name: "price", Load: selectPrice})
	check(err)
	defer prices.Close()

	fmt.Println(prices.Get(ctx, 7))        // calls selectPrice, once for all instances
	fmt.Println(prices.Get(ctx, 7))        // from memory
	fmt.Println(prices.Invalidate(ctx, 7)) // after each commit
}
