// This is an instance of the first release. For each line "get VALUE" it prints a Strict
// read of key 1 from a source that has VALUE, for "invalidate" it invalidates that key,
// and for "clear" it clears the cache.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache"
)

func main() {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: os.Args[1:2]})
	if err != nil {
		log.Fatal(err)
	}
	var row string
	l, err := cache.New(client, cache.Config[int, string]{
		Name: os.Args[2], RedisTimeout: time.Minute,
		Load: func(context.Context, int) (string, error) { return row, nil },
	})
	if err != nil {
		log.Fatal(err)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		answer := "cleared"
		if value, ok := strings.CutPrefix(lines.Text(), "get "); ok {
			row = value
			answer, err = l.Strict().Get(context.Background(), 1)
		} else if lines.Text() == "invalidate" {
			err = l.Invalidate(context.Background(), 1)
		} else {
			err = l.Clear(context.Background())
		}
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(answer)
	}
}
