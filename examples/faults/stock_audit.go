package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

// auditStock waits for the last holds and events, looks up every order and level, and reads the database.
func auditStock(ctx context.Context, r *run, client rueidis.Client) error {
	db, err := r.config.Books.connect()
	if err != nil {
		return err
	}
	defer db.Close()
	l, err := openLedger(client, db, nil)
	if err != nil {
		return err
	}
	defer l.Close()
	store, calls := l.Store(), r.of(stockPlace)
	var lookups errgroup.Group
	lookups.SetLimit(64)
	for _, attempts := range groupBy(calls, func(o op) string { return o.ID }) {
		lookups.Go(func() error { return auditOrder(ctx, r, store, attempts[0]) })
	}
	if err := lookups.Wait(); err != nil {
		return err
	}
	if n := store.Stats().Shards; r.name == onCluster && n != clusterShards {
		return fmt.Errorf("the store has %d shards, and the checker expects %d", n, clusterShards)
	}
	for sku := range byKey(calls) {
		lookups.Go(func() error { return auditLevel(ctx, r, l, sku) })
	}
	if err := lookups.Wait(); err != nil {
		return err
	}
	rows, err := committedOps(ctx, db)
	r.add(rows...)
	return err
}

func auditOrder(ctx context.Context, r *run, store *stock.Store, first op) error {
	return insist(ctx, func() error {
		receipt, err := store.Lookup(ctx, first.Who, first.ID)
		if err != nil && !errors.Is(err, stock.ErrUnknownOrder) || receipt.State == stock.Held {
			return fmt.Errorf("order %s is %q: %w", first.ID, receipt.State, err)
		}
		o := op{span: span{now(), now()}, Kind: stockFinal, Key: first.Key, Who: first.Who, ID: first.ID, Result: stockResult(receipt, err)}
		for _, line := range receipt.Lines {
			o.N += line.Units
		}
		r.add(o)
		return nil
	})
}

// auditLevel ends a sale through Settle, which waits for its holds and for the relay.
func auditLevel(ctx context.Context, r *run, l *ledger.Ledger, sku string) error {
	return insist(ctx, func() error {
		level, err := l.Store().Settle(ctx, sku, 0)
		if err != nil && !errors.Is(err, stock.ErrUnknownSKU) {
			return err
		}
		result := outcome(err, stockResults)
		booked, err := l.Level(ctx, sku)
		if err != nil {
			return err
		}
		r.add(op{span: span{now(), now()}, Kind: stockLevel, Key: sku, Result: result, Items: levelItems(level)},
			op{span: span{now(), now()}, Kind: stockLedger, Key: sku, Items: levelItems(booked)})
		return nil
	})
}
