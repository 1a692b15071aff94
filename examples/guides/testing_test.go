package guides_test

import (
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/stock"
)

func startRedis(t *testing.T) (*miniredis.Miniredis, rueidis.Client) {
	server := miniredis.RunT(t)
	client, err := shopcache.Connect(server.Addr())
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return server, client
}

func TestLatePaymentIsRefused(t *testing.T) {
	server, client := startRedis(t)
	store, err := stock.New(client, stock.Config{Name: "shop", HoldTTL: 15 * time.Minute})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	require.NoError(t, store.Create(t.Context(), stock.Item{SKU: "cake", Units: 1}))
	_, err = store.Reserve(t.Context(), stock.Order{ID: "1", Buyer: "ada", Lines: []stock.Line{{SKU: "cake", Units: 1}}})
	require.NoError(t, err)

	server.SetTime(time.Now().Add(time.Hour)) // moves the clock that scripts read
	server.FastForward(time.Hour)             // runs down the keys' TTLs

	_, err = store.Confirm(t.Context(), "ada", "1")
	require.ErrorIs(t, err, stock.ErrExpired)
}
