package guides_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/outbox"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func selectPrice(context.Context, int) (int, error) { return 450, nil }

// This example is compiled and not run, since it names a fixed port.
func Example() {
	ctx, db := context.Background(), new(sql.DB)
	client, err := shopcache.Connect("localhost:6379")
	check(err)
	defer client.Close()

	prices, err := cache.New(client, cache.Config[int, int]{Name: "price", Load: selectPrice})
	check(err)
	defer prices.Close()

	changes, err := outbox.Open(ctx, client, db, outbox.Config{})
	check(err)
	defer changes.Close()

	fmt.Println(prices.Get(ctx, 7)) // calls selectPrice, once for all instances
	fmt.Println(prices.Get(ctx, 7)) // from memory

	// The commit invalidates the price everywhere, even if this process dies.
	check(changes.Transact(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, "UPDATE prices SET cents = 500 WHERE id = 7"); err != nil {
			return err
		}
		return changes.Add(ctx, tx, prices.Ref(7))
	}))
}
