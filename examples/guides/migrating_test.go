package guides_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestBothCachesFollowAChange(t *testing.T) {
	ctx, id, cents := t.Context(), 7, 450
	old := redis.NewClient(&redis.Options{Addr: redistest.Start(t, redistest.Mini).Addrs()[0]})
	t.Cleanup(func() { require.NoError(t, old.Close()) })
	client, err := shopcache.Connect(old.Options().Addr)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	prices, err := cache.New(client, cache.Config[int, int]{
		Name: "price", RedisTimeout: 5 * time.Second,
		Load: func(context.Context, int) (int, error) { return cents, nil },
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, prices.Close()) })
	require.NoError(t, old.Set(ctx, "price:7", cents, time.Hour).Err())
	_, err = prices.Get(ctx, id)
	require.NoError(t, err)

	cents = 390
	err = errors.Join(
		prices.Invalidate(ctx, id),
		old.Del(ctx, "price:"+strconv.Itoa(id)).Err(),
	)
	require.NoError(t, err)

	got, err := prices.Get(ctx, id)
	require.NoError(t, err)
	require.Equal(t, 390, got)
	require.ErrorIs(t, old.Get(ctx, "price:7").Err(), redis.Nil)
}
