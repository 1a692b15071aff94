// This program is an instance of the release. Its arguments are a URL, a Name, a verb and a key.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/bloom"
)

func main() {
	ctx, key := context.Background(), os.Args[4]
	time.AfterFunc(30*time.Second, func() { log.Fatal("out of time") })
	client, err := rueidis.NewClient(rueidis.MustParseURL(os.Args[1]))
	check(err)
	filter, err := bloom.New(client, bloom.Config{Name: os.Args[2], Capacity: 10_000})
	check(err)
	switch os.Args[3] {
	case "rebuild":
		check(filter.Rebuild(ctx, func(yield func(string, error) bool) { yield(key, nil) }))
	case "add":
		check(filter.Add(ctx, key))
	case "ask":
		for !filter.Ready() {
			time.Sleep(time.Millisecond)
		}
		fmt.Println(filter.MayContain(ctx, key))
	}
	check(filter.Close())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
