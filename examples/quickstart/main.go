// Quickstart reads one value through a Loader: go run . localhost:6379
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cache"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("give the address of a Redis: host:port, or a redis:// URL")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, address string) error {
	client, err := shopcache.Connect(address)
	if err != nil {
		return err
	}
	defer client.Close()

	prices, err := cache.New(client, cache.Config[int, int]{
		Name: "price",
		Load: func(_ context.Context, id int) (int, error) {
			fmt.Println("SELECT cents FROM products WHERE id =", id)
			return 450, nil // or cache.ErrNotFound
		},
	})
	if err != nil {
		return err
	}
	fmt.Println(prices.Get(ctx, 7))        // loads, once for all instances
	fmt.Println(prices.Get(ctx, 7))        // from memory
	fmt.Println(prices.Invalidate(ctx, 7)) // after each commit
	return prices.Close()
}
