package cache_test

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/msgpack"
)

type Offer struct {
	Cents map[string]int // by currency
	Ends  time.Time      // zero without a promotion
}

func ExampleConfig_values() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	selectOffer := func(context.Context, int) (Offer, error) {
		return Offer{Cents: map[string]int{"EUR": 390}, Ends: time.Now().Add(time.Minute)}, nil
	}

	offers, err := cache.New(client, cache.Config[int, Offer]{
		Name:  "offer",
		Load:  selectOffer,
		Codec: msgpack.Codec[Offer]{},
		TTLFor: func(_ int, offer Offer) time.Duration {
			if offer.Ends.IsZero() {
				return 0 // the usual TTL
			}
			return time.Until(offer.Ends)
		},
		Clone: func(offer Offer) Offer {
			offer.Cents = maps.Clone(offer.Cents)
			return offer
		},
	})
	check(err)
	defer func() { check(offers.Close()) }()

	mine, err := offers.Get(ctx, 1)
	check(err)
	mine.Cents["EUR"] = 0
	next, err := offers.Get(ctx, 1)
	check(err)
	entry, err := offers.Inspect(ctx, 1)
	check(err)
	fmt.Println(next.Cents, entry.InRedis, entry.TTL <= time.Minute)
	// Output: map[EUR:390] true true
}

func ExampleRaw() {
	client, disconnect := connect()
	defer disconnect()

	pages, err := cache.New(client, cache.Config[string, string]{
		Name:       "page",
		Load:       func(_ context.Context, path string) (string, error) { return "<h1>" + path + "</h1>", nil },
		Codec:      cache.Raw[string]{},
		LocalBytes: 64 << 20,
	})
	check(err)
	defer func() { check(pages.Close()) }()

	fmt.Println(pages.Get(context.Background(), "cakes"))
	// Output: <h1>cakes</h1> <nil>
}
