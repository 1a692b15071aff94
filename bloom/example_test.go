package bloom_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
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

// productIDs stands in for SELECT id FROM products.
func productIDs(yield func(string, error) bool) {
	for _, id := range []string{"1", "2", "3"} {
		if !yield(id, nil) {
			return
		}
	}
}

func Example() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()

	filter, err := bloom.New(client, bloom.Config{Name: "products", Capacity: 100_000})
	check(err)
	defer func() { check(filter.Close()) }()

	check(filter.Rebuild(ctx, productIDs))
	fmt.Println(filter.MayContain(ctx, "2"), filter.MayContain(ctx, "4"))

	check(filter.Add(ctx, "4")) // after the commit that creates product 4
	fmt.Println(filter.MayContain(ctx, "4"))
	// Output:
	// true false
	// true
}

func ExampleFilter_KeepRebuilt() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	filter, err := bloom.New(client, bloom.Config{Name: "products", Capacity: 100_000})
	check(err)
	defer func() { check(filter.Close()) }()

	go func() {
		if err := filter.KeepRebuilt(ctx, time.Hour, productIDs); !errors.Is(err, bloom.ErrClosed) {
			log.Print(err)
		}
	}()

	for !filter.Ready() { // a server need not wait: until then every answer is "maybe"
		time.Sleep(time.Millisecond)
	}
	fmt.Println(filter.MayContain(ctx, "4"))
	// Output: false
}

func Example_loader() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	filter, err := bloom.New(client, bloom.Config{Name: "products", Capacity: 100_000})
	check(err)
	defer func() { check(filter.Close()) }()
	check(filter.Rebuild(ctx, productIDs))
	loadName := func(_ context.Context, id int) (string, error) {
		fmt.Println("query for", id)
		return "bagel", nil
	}

	names, err := cache.New(client, cache.Config[int, string]{Name: "names", Load: loadName, Filter: filter})
	check(err)
	defer func() { check(names.Close()) }()

	_, err = names.Get(ctx, 4)
	fmt.Println(errors.Is(err, cache.ErrNotFound))

	check(names.Invalidate(ctx, 4)) // after the commit that creates product 4
	fmt.Println(names.Get(ctx, 4))
	// Output:
	// true
	// query for 4
	// bagel <nil>
}

func ExampleNew_tooLarge() {
	_, err := bloom.New(nil, bloom.Config{Capacity: 1_000_000_000})
	fmt.Println(err)
	// Output: bloom: invalid argument: a Capacity of 1000000000 at a FalsePositiveRate of 0.01 needs 1143 MiB; the limit is 256 MiB
}
