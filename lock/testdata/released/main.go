// This program is an instance of the release, on the URL and Name in its arguments. It
// acquires "job", prints the token, and releases the lock when its input ends.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/lock"
)

func main() {
	client, err := rueidis.NewClient(rueidis.MustParseURL(os.Args[1]))
	check(err)
	locks, err := lock.New(client, lock.Config{Name: os.Args[2]})
	check(err)
	held, err := locks.Acquire(context.Background(), "job")
	check(err)
	fmt.Println(held.Token())
	_, _ = io.Copy(io.Discard, os.Stdin)
	check(held.Release(context.Background()))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
