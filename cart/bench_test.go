package cart_test

import (
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// benchCarts has many callers call for the owners of 1,000 carts, which have ten lines each.
func benchCarts(b *testing.B, call func(store *cart.Store, owner string) (cart.Cart, error)) {
	const owners = 1000
	store, err := cart.New(redistest.Start(b, redistest.Single).Client(b), cart.Config{Name: "bench"})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, store.Close()) })
	var lines []cart.Op
	for i := range 10 {
		lines = append(lines, cart.Add("sku-"+strconv.Itoa(i), 1))
	}
	for owner := range owners {
		_, err := store.Update(b.Context(), strconv.Itoa(owner), lines...)
		require.NoError(b, err)
	}

	var next atomic.Int64
	b.ReportAllocs()
	b.SetParallelism(8)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := call(store, strconv.FormatInt(next.Add(1)%owners, 10)); err != nil {
				b.Error(err)
			}
		}
	})
}

func BenchmarkGet(b *testing.B) {
	benchCarts(b, func(store *cart.Store, owner string) (cart.Cart, error) {
		return store.Get(b.Context(), owner)
	})
}

func BenchmarkUpdate(b *testing.B) {
	benchCarts(b, func(store *cart.Store, owner string) (cart.Cart, error) {
		return store.Update(b.Context(), owner, cart.SetQuantity("sku-5", 2))
	})
}
