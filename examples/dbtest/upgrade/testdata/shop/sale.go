package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/stock"
)

// Sale sells stock, and relays its events to a table. Each reply is the order's state, or the name of an error.
type Sale struct {
	db        *sql.DB
	store     *stock.Store
	stopRelay func()
}

func openSale(client rueidis.Client, db *sql.DB) *Sale {
	store := must(stock.New(client, stock.Config{Name: "shop", Journal: true, Shards: 3, HoldTTL: time.Hour, RedisTimeout: patience}))
	must(store.Restore(ctx, column(db, "SELECT record FROM events ORDER BY position, id")))
	check(store.Create(ctx, stock.Item{SKU: "bread", Units: 1_000_000, PerBuyer: 2}))

	relaying, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	s := &Sale{db: db, store: store, stopRelay: func() { cancel(); <-stopped }}
	go func() {
		defer close(stopped)
		_ = store.Relay(relaying, "books", s.record)
	}()
	return s
}

func (s *Sale) record(ctx context.Context, events []stock.Event) error {
	var args []any
	for _, e := range events {
		args = append(args, e.ID, e.Position, e.Record)
	}
	_, err := s.db.ExecContext(ctx, "INSERT IGNORE INTO events VALUES (?, ?, ?)"+strings.Repeat(", (?, ?, ?)", len(events)-1), args...)
	return err
}

func (s *Sale) StopRelay(none, *none) error {
	s.stopRelay()
	return nil
}

// Lag counts the events that the relay has yet to store.
func (s *Sale) Lag(_ none, lag *int64) error {
	consumers, err := s.store.Consumers(ctx)
	for _, consumer := range consumers {
		*lag += consumer.Lag
	}
	return err
}

var named = map[string]error{
	"ErrInsufficient": stock.ErrInsufficient, "ErrBuyerLimit": stock.ErrBuyerLimit, "ErrCancelled": stock.ErrCancelled,
	"ErrUnreadable": stock.ErrUnreadable, "ErrUnavailable": stock.ErrUnavailable, "ErrOutcomeUnknown": stock.ErrOutcomeUnknown,
}

func answer(reply *string, success string, err error) error {
	*reply = success
	for name, target := range named {
		if errors.Is(err, target) {
			*reply = name
			return nil
		}
	}
	return err
}

func (s *Sale) Create(item stock.Item, reply *string) error {
	return answer(reply, "created", s.store.Create(ctx, item))
}

func (s *Sale) Adjust(adjustment stock.Adjustment, reply *string) error {
	return answer(reply, "adjusted", s.store.Adjust(ctx, adjustment))
}

func (s *Sale) Level(sku string, reply *string) error {
	level, err := s.store.Level(ctx, sku)
	return answer(reply, fmt.Sprint(level), err)
}

func (s *Sale) Deduct(order stock.Order, reply *string) error {
	receipt, err := s.store.Deduct(ctx, order)
	return answer(reply, string(receipt.State), err)
}

func (s *Sale) Reserve(order stock.Order, reply *string) error {
	receipt, err := s.store.Reserve(ctx, order)
	return answer(reply, string(receipt.State), err)
}

func (s *Sale) Confirm(order stock.Order, reply *string) error {
	receipt, err := s.store.Confirm(ctx, order.Buyer, order.ID)
	return answer(reply, string(receipt.State), err)
}

func (s *Sale) Cancel(order stock.Order, reply *string) error {
	receipt, err := s.store.Cancel(ctx, order.Buyer, order.ID)
	return answer(reply, string(receipt.State), err)
}

func (s *Sale) Return(request stock.Return, reply *string) error {
	receipt, err := s.store.Return(ctx, request)
	return answer(reply, string(receipt.State), err)
}
