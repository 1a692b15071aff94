package cache_test

import (
	"context"
	"testing"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
)

// BenchmarkLocalHit sets a hit beside one in bare otter. While a load or a commit
// runs anywhere in the process, a hit also searches its ctx.
func BenchmarkLocalHit(b *testing.B) {
	const keys = 5000
	client, disconnect := connect()
	defer disconnect()
	l, err := cache.New(client, cache.Config[int, int]{Name: "hits", LoadMany: inputSame, LocalTTL: time.Hour})
	require.NoError(b, err)
	defer func() { require.NoError(b, l.Close()) }()
	require.NoError(b, errorOf(l.GetMany(b.Context(), inputRange(keys))))
	hits := func(b *testing.B) {
		ctx := b.Context()
		for i := 0; b.Loop(); i++ {
			_, _ = l.Get(ctx, i%keys)
		}
	}

	b.Run("otter", func(b *testing.B) {
		peer := otter.Must(&otter.Options[int, int]{MaximumSize: 2 * keys, ExpiryCalculator: otter.ExpiryWriting[int, int](time.Hour)})
		defer peer.StopAllGoroutines()
		for key := range keys {
			peer.Set(key, key)
		}
		for i := 0; b.Loop(); i++ {
			peer.GetIfPresent(i % keys)
		}
	})
	b.Run("idle", hits)
	require.NoError(b, l.Write(b.Context(), -1, func(context.Context) (int, error) {
		b.Run("beside a commit", hits)
		return 0, nil
	}))
}
