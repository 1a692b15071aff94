package lock_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/testkit/miniserver"
	"github.com/shopcache/shopcache/lock"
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
	writeReport := func(ctx context.Context, token int64) error {
		fmt.Println("writing with a token:", token > 0)
		return ctx.Err()
	}

	locks, err := lock.New(client, lock.Config{Name: "jobs"})
	check(err)
	defer func() { check(locks.Close()) }()

	err = locks.Do(ctx, "daily-report", func(ctx context.Context) error {
		return writeReport(ctx, locks.Token(ctx, "daily-report")) // ctx ends if the lock is lost
	})
	fmt.Println(err)
	// Output:
	// writing with a token: true
	// <nil>
}

func ExampleLocker_TryAcquire() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	locks, err := lock.New(client, lock.Config{Name: "jobs"})
	check(err)
	defer func() { check(locks.Close()) }()

	held, err := locks.TryAcquire(ctx, "import")
	check(err)
	_, err = locks.TryAcquire(ctx, "import")
	fmt.Println("a rival is refused:", errors.Is(err, lock.ErrHeld))
	nested, err := locks.TryAcquire(held.Context(), "import")
	fmt.Println("the holder gets in again:", err == nil)

	check(held.Release(ctx))
	fmt.Println(nested.Context().Err())
	// Output:
	// a rival is refused: true
	// the holder gets in again: true
	// context canceled
}

func ExampleNewMajority() {
	var clients []rueidis.Client
	for range 3 {
		client, disconnect := connect()
		defer disconnect()
		clients = append(clients, client)
	}
	locks, err := lock.NewMajority(clients, lock.Config{Name: "jobs"})
	check(err)
	defer func() { check(locks.Close()) }()

	fmt.Println(locks.Do(context.Background(), "import", func(ctx context.Context) error { return ctx.Err() }))
	// Output: <nil>
}
