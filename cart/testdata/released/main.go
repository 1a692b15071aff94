// This program is built against the release. For each line "<owner> <SKU>" of its input
// it adds one unit, or only reads if the SKU is "-", and prints the cart's units.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cart"
)

func main() {
	client, err := rueidis.NewClient(rueidis.MustParseURL(os.Args[1]))
	check(err)
	store, err := cart.New(client, cart.Config{Name: os.Args[2]})
	check(err)
	for {
		var owner, sku string
		if _, err := fmt.Scan(&owner, &sku); err != nil {
			return
		}
		var ops []cart.Op
		if sku != "-" {
			ops = append(ops, cart.Add(sku, 1))
		}
		c, err := store.Update(context.Background(), owner, ops...)
		check(err)
		var units int64
		for _, line := range c.Lines {
			units += line.Quantity
		}
		fmt.Println(units)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
