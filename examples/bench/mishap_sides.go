package main

import (
	"context"
	"errors"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/lock"
	"github.com/shopcache/shopcache/stock"
)

const jobKey, saleSKU = "job", "cake"

func shopcacheTaker(t *harness.Turn, addr string) (func() (func() bool, error), error) {
	client, err := connect(t, rueidisOption(addr))
	if err != nil {
		return nil, err
	}
	locker, err := lock.New(client, lock.Config{Name: "bench"})
	if err != nil {
		return nil, err
	}
	closeWithTurn(t, func() { _ = locker.Close() }) // the lock that it releases may be lost
	return func() (func() bool, error) {
		held, err := locker.TryAcquire(t.Context(), jobKey)
		return func() bool { return held.Context().Err() == nil }, err
	}, nil
}

func redsyncTaker(t *harness.Turn, addr string) (func() (func() bool, error), error) {
	mutex := redsync.New(goredis.NewPool(defaultGoRedis(t, addr))).NewMutex(jobKey)
	return func() (func() bool, error) {
		return func() bool { return time.Now().Before(mutex.Until()) }, mutex.TryLockContext(t.Context())
	}, nil
}

func shopcacheTill(t *harness.Turn, addr string) (till, error) {
	client, err := connect(t, rueidisOption(addr))
	if err != nil {
		return till{}, err
	}
	store, err := stock.New(client, stock.Config{Name: "bench"})
	if err != nil {
		return till{}, err
	}
	t.Cleanup(store.Close)
	return till{
		create: func(ctx context.Context) error { return store.Create(ctx, stock.Item{SKU: saleSKU, Units: saleUnits}) },
		buy: func(ctx context.Context, id string) (bool, error) {
			receipt, err := store.Deduct(ctx, stock.Order{ID: id, Buyer: id, Lines: []stock.Line{{SKU: saleSKU, Units: 1}}})
			if errors.Is(err, stock.ErrInsufficient) {
				return false, nil
			}
			return !receipt.Replayed, err
		},
	}, nil
}

func textbookTill(t *harness.Turn, addr string) (till, error) {
	client, script, keys := defaultGoRedis(t, addr), redis.NewScript(textbookScript), []string{"units", "buyers"}
	return till{
		create: func(ctx context.Context) error { return client.SetNX(ctx, keys[0], saleUnits, 0).Err() },
		buy: func(ctx context.Context, id string) (bool, error) {
			reply, err := script.Run(ctx, client, keys, id).Int64()
			return reply == 1, err
		},
	}, nil
}
