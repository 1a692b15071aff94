package lock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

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
	importPrices := func(ctx context.Context) error { return ctx.Err() }

	locks, err := lock.New(client, lock.Config{Name: "jobs"})
	check(err)
	defer func() { check(locks.Close()) }()

	err = locks.Do(ctx, "import", func(ctx context.Context) error {
		return importPrices(ctx) // ctx ends if the lock is lost
	})
	fmt.Println(err)
	// Output: <nil>
}

func ExampleLocker_Once() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	locks, err := lock.New(client, lock.Config{Name: "jobs"})
	check(err)
	defer func() { check(locks.Close()) }()
	writeReport := func(ctx context.Context, _ time.Time) error { return ctx.Err() }

	zone, err := time.LoadLocation("Europe/Berlin")
	check(err)
	ran, err := locks.Once(ctx, "daily-report", lock.Daily(zone), func(ctx context.Context, today time.Time) error {
		return writeReport(ctx, today.Add(-time.Hour)) // yesterday
	})
	fmt.Println(ran, err) // until midnight in Berlin, other calls get false
	// Output: true <nil>
}

func ExampleShared() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	locks, err := lock.New(client, lock.Config{Name: "jobs"})
	check(err)
	defer func() { check(locks.Close()) }()
	step := func(text string) func(context.Context) error {
		return func(context.Context) error { _, err := fmt.Println(text); return err }
	}
	callSupplier, exportCatalog, replaceCatalog := step("one of three"), step("beside other readers"), step("alone")

	err = locks.Semaphore(3).Do(ctx, "supplier", callSupplier) // three at a time, over all instances
	check(err)

	err = locks.Readers().Do(ctx, "catalog", exportCatalog) // beside other readers
	check(err)
	err = locks.Do(ctx, "catalog", replaceCatalog) // alone
	check(err)
	// Output:
	// one of three
	// beside other readers
	// alone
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
