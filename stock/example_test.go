package stock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/testkit/miniserver"
	"github.com/shopcache/shopcache/stock"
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

	store, err := stock.New(client, stock.Config{Name: "shop"})
	check(err)
	defer func() { check(store.Close()) }()
	check(store.Create(ctx, stock.Item{SKU: "cake", Units: 500, PerBuyer: 2}))

	order := stock.Order{ID: "1001", Buyer: "ada", Lines: []stock.Line{{SKU: "cake", Units: 2}}}
	_, err = store.Reserve(ctx, order)
	check(err)
	receipt, err := store.Confirm(ctx, order.Buyer, order.ID) // once it is paid
	fmt.Println(receipt.State, err)

	order.ID = "1002"
	_, err = store.Reserve(ctx, order)
	if refusal, ok := errors.AsType[*stock.RefusalError](err); ok {
		fmt.Println(errors.Is(err, stock.ErrBuyerLimit), refusal.SKU, refusal.Left)
	}
	fmt.Println(store.Level(ctx, "cake"))
	// Output:
	// sold <nil>
	// true cake 0
	// {498 0 2} <nil>
}

// exampleLedger stands in for a table of events.
type exampleLedger struct {
	mu     sync.Mutex
	events []stock.Event
}

func (l *exampleLedger) record(_ context.Context, events []stock.Event) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, event := range events {
		if n := len(l.events); n == 0 || event.Position > l.events[n-1].Position { // there is one shard
			l.events = append(l.events, event)
		}
	}
	return nil
}

func (l *exampleLedger) records(yield func(string, error) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, event := range l.events {
		if !yield(event.Record, nil) {
			return
		}
	}
}

func ExampleStore_Restore() {
	ctx := context.Background()
	ledger := new(exampleLedger)
	start := func(client rueidis.Client) *stock.Store {
		store, err := stock.New(client, stock.Config{Name: "shop", Journal: true, Shards: 1})
		check(err)
		_, err = store.Restore(ctx, ledger.records) // first, or Create would refill a wiped Redis
		check(err)
		check(store.Create(ctx, stock.Item{SKU: "cake", Units: 500}))
		go func() { _ = store.Relay(ctx, "ledger", ledger.record) }() // until Close
		return store
	}

	client, disconnect := connect()
	store := start(client)
	_, err := store.Deduct(ctx, stock.Order{ID: "1001", Buyer: "ada", Lines: []stock.Line{{SKU: "cake", Units: 3}}})
	check(err)
	fmt.Println(store.Settle(ctx, "cake", 2*time.Hour))
	check(store.Close())
	disconnect()

	empty, disconnect := connect()
	defer disconnect()
	store = start(empty)
	fmt.Println(store.Level(ctx, "cake"))
	check(store.Close())
	// Output:
	// {497 0 3} <nil>
	// {497 0 3} <nil>
}
