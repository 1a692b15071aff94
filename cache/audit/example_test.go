package audit_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/internal/testkit/miniserver"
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
	check(client.Do(ctx, client.B().Set().Key("cache:product:7").Value("set by hand").Build()).Error())

	report, err := audit.Run(ctx, client, audit.Config{SetTTL: true, Preview: true})
	check(err)
	for _, f := range report.Findings {
		fmt.Println(f.Kind, f.Subject, f.Problem)
	}
	fmt.Println("keys to repair:", report.Repairs[0].Keys)
	fmt.Println("serious:", report.Serious())
	// Output:
	// no-ttl cache:product:7 It never expires, and no volatile-* policy can evict it.
	// keys to repair: 1
	// serious: false
}
