// Quickstart reads one value through a Loader: go run . HOST:PORT
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache"
)

func main() {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: os.Args[1:]}) // host:port; for URLs, rueidis.ParseURL
	if err != nil {
		log.Fatal(err)
	}
	prices, err := cache.New(client, cache.Config[int, int]{
		Name: "price",
		Load: func(_ context.Context, id int) (int, error) {
			fmt.Println("SELECT cents FROM products WHERE id =", id) // or return cache.ErrNotFound
			return 450, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	fmt.Println(prices.Get(ctx, 7))        // loads, once for all instances
	fmt.Println(prices.Get(ctx, 7))        // from memory
	fmt.Println(prices.Invalidate(ctx, 7)) // after each commit
	fmt.Println(prices.Close())
	client.Close()
}
