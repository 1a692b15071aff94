// Bystander is an instance of the released stock package. It tries to restore the store
// "shop" from an empty database, to stock it and to sell from it, and prints what worked.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/stock"
)

func main() {
	option, err := rueidis.ParseURL(os.Args[1])
	check(err)
	client, err := rueidis.NewClient(option)
	check(err)
	store, err := stock.New(client, stock.Config{Name: "shop"})
	check(err)

	ctx := context.Background()
	_, restoreErr := store.Restore(ctx, func(func(string, error) bool) {})
	createErr := store.Create(ctx, stock.Item{SKU: "cake", Units: 100})
	_, sellErr := store.Deduct(ctx, stock.Order{ID: "1", Buyer: "old", Lines: []stock.Line{{SKU: "cake", Units: 1}}})
	fmt.Printf("restored=%t created=%t sold=%t", restoreErr == nil, createErr == nil, sellErr == nil)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
