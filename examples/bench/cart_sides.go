package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/examples/bench/harness"
)

// cartLasts is the TTL of a cart that is kept as a hash.
const cartLasts = 7 * 24 * time.Hour

func openCarts(t *harness.Turn, s shopping) (cartKeeper, error) {
	client, err := newRueidis(t)
	if err != nil {
		return cartKeeper{}, err
	}
	store, err := cart.New(client, cart.Config{Name: "bench", MaxQuantity: plentyOfUnits, RedisTimeout: patience})
	if err != nil {
		return cartKeeper{}, err
	}
	t.Cleanup(store.Close)
	update := func(owner string, ops ...cart.Op) error {
		updated, err := store.Update(context.Background(), owner, ops...)
		if err != nil {
			return err
		}
		return expect("lines", int64(len(updated.Lines)), len(s.skus))
	}
	var oneOfEach []cart.Op
	for _, sku := range s.skus {
		oneOfEach = append(oneOfEach, cart.Add(sku, 1))
	}
	return cartKeeper{
		fill: func(owner string) error { return update(owner, oneOfEach...) },
		add:  func(owner, sku string) error { return update(owner, cart.Add(sku, 1)) },
		units: func(owner string) (units int64, err error) {
			stored, err := store.Get(t.Context(), owner)
			for _, line := range stored.Lines {
				units += line.Quantity
			}
			return units, err
		},
	}, nil
}

// hashCarts keeps each cart as a hash of quantities, with no limits and no guard against a resend.
func hashCarts(t *harness.Turn, s shopping, add func(owner, sku string) error) cartKeeper {
	admin := t.Admin()
	return cartKeeper{
		add: add,
		fill: func(owner string) error {
			set := admin.B().Hset().Key(owner).FieldValue()
			for _, sku := range s.skus {
				set = set.FieldValue(sku, "1")
			}
			return admin.Do(t.Context(), set.Build()).Error()
		},
		units: func(owner string) (units int64, err error) {
			quantities, err := admin.Do(t.Context(), admin.B().Hvals().Key(owner).Build()).AsIntSlice()
			for _, quantity := range quantities {
				units += quantity
			}
			return units, err
		},
	}
}

// openHashesOnRueidis renews the cart and returns it from each update, as Update does.
func openHashesOnRueidis(t *harness.Turn, s shopping) (cartKeeper, error) {
	client, err := newRueidis(t)
	return hashCarts(t, s, func(owner, sku string) error {
		replies := client.DoMulti(context.Background(),
			client.B().Hincrby().Key(owner).Field(sku).Increment(1).Build(),
			client.B().Pexpire().Key(owner).Milliseconds(cartLasts.Milliseconds()).Build(),
			client.B().Hgetall().Key(owner).Build())
		lines, err := replies[2].AsIntMap()
		return errors.Join(replies[0].Error(), replies[1].Error(), err, expect("lines", int64(len(lines)), len(s.skus)))
	}), err
}

func openHashesOnGoRedis(t *harness.Turn, s shopping) (cartKeeper, error) {
	client, ctx := newGoRedis(t, s.goroutines), context.Background()
	return hashCarts(t, s, func(owner, sku string) error {
		pipe := client.Pipeline()
		pipe.HIncrBy(ctx, owner, sku, 1)
		pipe.PExpire(ctx, owner, cartLasts)
		lines := pipe.HGetAll(ctx, owner)
		_, err := pipe.Exec(ctx)
		return errors.Join(err, expect("lines", int64(len(lines.Val())), len(s.skus)))
	}), nil
}

// openWatchedHashes is a cart with limits and no script: it reads, decides and
// writes, and starts again at once if another update came between.
func openWatchedHashes(t *harness.Turn, s shopping) (cartKeeper, error) {
	client, ctx := newGoRedis(t, s.goroutines), context.Background()
	return hashCarts(t, s, func(owner, sku string) error {
		attempt := func(tx *redis.Tx) error {
			lines, err := tx.HGetAll(ctx, owner).Result()
			if err != nil {
				return err
			}
			quantity, err := strconv.Atoi(lines[sku])
			if err != nil {
				return err
			}
			_, err = tx.TxPipelined(ctx, func(multi redis.Pipeliner) error {
				return multi.HSet(ctx, owner, sku, quantity+1).Err()
			})
			return err
		}
		for {
			if err := client.Watch(ctx, attempt, owner); !errors.Is(err, redis.TxFailedErr) {
				return err
			}
		}
	}), nil
}
