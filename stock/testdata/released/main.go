// This program is an instance of the release that wrote format v1. It makes a store, and
// then tries one order for each line that it reads. It prints a line for each step.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/stock"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func main() {
	ctx, tv := context.Background(), []stock.Line{{SKU: "tv", Units: 1}}
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: os.Args[1:2]})
	check(err)
	store, err := stock.New(client, stock.Config{
		Name: os.Args[2], Shards: 3, Journal: true, RedisTimeout: time.Minute, Logger: slog.New(slog.DiscardHandler),
	})
	check(err)

	check(store.Create(ctx, stock.Item{SKU: "tv", Units: 99_950}, stock.Item{SKU: "gone"}))
	check(store.Adjust(ctx, stock.Adjustment{ID: "delivery", SKU: "tv", Delta: 50}))
	check(store.Delete(ctx, "gone"))
	_, err = store.Deduct(ctx, stock.Order{Buyer: "ann", ID: "order", Lines: tv})
	check(err)
	_, err = store.Return(ctx, stock.Return{ID: "return", Buyer: "ann", OrderID: "order", Lines: tv, Restock: true})
	check(err)
	_, err = store.Reserve(ctx, stock.Order{Buyer: "bob", ID: "order", Lines: tv})
	check(err)
	fmt.Println("ready")

	for buyers := bufio.NewScanner(os.Stdin); buyers.Scan(); {
		_, err := store.Deduct(ctx, stock.Order{Buyer: buyers.Text(), ID: "order", Lines: tv})
		switch {
		case err == nil:
			fmt.Println("sold")
		case errors.Is(err, stock.ErrUnreadable):
			fmt.Println("refused")
		default:
			fmt.Println(err)
		}
	}
}
