package hotkey_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/hotkey"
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
	alerts := make(chan string, 1)
	alert := func(key string) { alerts <- key }

	detector, err := hotkey.New(client, hotkey.Config{
		Name:      "product",
		Window:    5 * time.Second,
		Threshold: 1000,
		OnHot:     func(e hotkey.Entry) { alert(e.Key) },
	})
	check(err)
	defer func() { check(detector.Close()) }()

	detector.Record("rye")
	for range 1000 {
		detector.Record("croissant")
	}
	fmt.Println(<-alerts, "is hot")
	fmt.Println(detector.IsHot("rye"), detector.Top(2))
	// Output:
	// croissant is hot
	// false [{croissant 1000} {rye 1}]
}

func Example_loader() {
	client, disconnect := connect()
	defer disconnect()
	selectName := func(context.Context, int) (string, error) { return "croissant", nil }
	detector, err := hotkey.New(client, hotkey.Config{Name: "product", Threshold: 100})
	check(err)
	defer func() { check(detector.Close()) }()

	names, err := cache.New(client, cache.Config[int, string]{
		Name:         "product",
		Load:         selectName,
		TTL:          time.Minute,
		HotKeys:      detector,
		LocalHotOnly: true,
	})
	check(err)
	defer func() { check(names.Close()) }()

	for !detector.IsHot("7") {
		_, err := names.Get(context.Background(), 7)
		check(err)
		time.Sleep(time.Millisecond)
	}
	fmt.Println("hot:", detector.Top(1)[0].Key)
	// Output: hot: 7
}

func ExampleDetector_Ranking() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	detector, err := hotkey.New(client, hotkey.Config{Name: "product"})
	check(err)
	defer func() { check(detector.Close()) }()
	for _, key := range []string{"croissant", "rye", "croissant"} {
		detector.Record(key)
	}

	for ranked := 0; ranked < 2; time.Sleep(50 * time.Millisecond) { // until the slice has ended
		entries, err := detector.Ranking(ctx, 2)
		check(err)
		ranked = len(entries)
	}

	ranking, err := detector.Ranking(ctx, 100)
	check(err)
	for _, e := range ranking {
		fmt.Println("worth warming:", e.Key)
	}
	// Output:
	// worth warming: croissant
	// worth warming: rye
}

// This example needs a real server, and so is compiled but not run.
func ExampleSample() {
	ctx, redisURL := context.Background(), "redis://localhost:6379"

	option, err := rueidis.ParseURL(redisURL)
	if err != nil {
		log.Fatal("not a Redis URL") // err may hold the password
	}
	entries, err := hotkey.Sample(ctx, option, 2*time.Second)
	check(err)
	for _, e := range entries[:min(10, len(entries))] {
		fmt.Printf("%8d %q\n", e.Count, e.Key)
	}
}
