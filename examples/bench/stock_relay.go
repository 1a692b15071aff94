package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/stock"
)

const (
	heapSamples = 20 // in one drain

	relayMemoryNote = "The relay's memory is the growth of the live heap. It has no ratio, " +
		"since a connection that the client opens meanwhile adds 1.4 MB, several times what the relay holds."
)

func relayRows() []harness.Row {
	s := plainSale
	return []harness.Row{{
		Name:      "stock: relay to an empty handler, against the orders that fill the journal",
		Against:   harness.Itself,
		Metric:    harness.Rate,
		MaxRounds: 3,
		Also:      []harness.Metric{harness.Allocs},
		Sides: []harness.Side{
			s.side("Relay, 100,000 events", openStore, timeRelay, harness.Bound{}),
			s.side(fmt.Sprintf("Deduct, %d goroutines", s.goroutines), openStore, keepSelling, harness.AtLeast(1)),
		},
	}, {
		Name:      "stock: relay memory, peak while a backlog drains",
		Note:      relayMemoryNote,
		Against:   harness.Nothing,
		Metric:    heapGrowth,
		Limits:    map[harness.Metric]harness.Bound{heapGrowth: harness.AtMost(4)},
		MaxRounds: 1,
		Sides: []harness.Side{
			s.side("1,000,000 events", openStore, weighRelay(1_000_000), harness.Bound{}),
			s.side("100,000 events", openStore, weighRelay(100_000), harness.Bound{}),
		},
	}}
}

// A backlog is a journal full of sales, and a Store of its own to relay them.
type backlog struct {
	store  *stock.Store
	orders int
}

func fillBacklog(t *harness.Turn, s sale, shop seller, orders int) (backlog, error) {
	if err := t.Each(orders, s.goroutines, shop.buy); err != nil {
		return backlog{}, err
	}
	client, err := newRueidis(t)
	if err != nil {
		return backlog{}, err
	}
	store, err := stock.New(client, stock.Config{Name: "bench", RedisTimeout: patience}) // the one that openStore made
	if err != nil {
		return backlog{}, err
	}
	t.Cleanup(store.Close)
	return backlog{store, orders}, errors.Join(shop.expectSold(orders), store.AddConsumer(t.Context(), "bench"))
}

// drain relays until every sale has arrived, and tells progress how many have.
// It counts on one shard, whose batches come one at a time.
func (b backlog) drain(t *harness.Turn, progress func(sales int)) error {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var sales int
	var position int64
	err := b.store.Relay(ctx, "bench", func(_ context.Context, events []stock.Event) error {
		for _, event := range events {
			if event.Kind == stock.KindSold && event.Position > position { // a batch may come twice
				sales, position = sales+1, event.Position
			}
		}
		if progress(sales); sales >= b.orders {
			stop()
		}
		return nil
	})
	if sales < b.orders {
		return fmt.Errorf("relay: %w", err)
	}
	return expect("sales relayed", int64(sales), b.orders)
}

func timeRelay(t *harness.Turn, s sale, shop seller) (harness.Figures, error) {
	b, err := fillBacklog(t, s, shop, t.Size(sampleOrders))
	if err != nil {
		return nil, err
	}
	return t.Measure(func() (int, error) { return b.orders, b.drain(t, func(int) {}) })
}

// weighRelay samples the live heap from inside the handler, while a batch is in memory.
func weighRelay(orders int) stockWork {
	return func(t *harness.Turn, s sale, shop seller) (harness.Figures, error) {
		b, err := fillBacklog(t, s, shop, t.Size(orders))
		if err != nil {
			return nil, err
		}
		before := harness.LiveHeap()
		peak, next := before, 0
		err = b.drain(t, func(sales int) {
			if sales >= next {
				peak, next = max(peak, harness.LiveHeap()), sales+b.orders/heapSamples
			}
		})
		return harness.Figures{heapGrowth: (peak - before) / 1e6}, err
	}
}
