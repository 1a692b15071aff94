package cache_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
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
	b.Run("with CheckShare", func(b *testing.B) {
		checked, err := cache.New(client, cache.Config[int, int]{Name: "hits", LoadMany: inputSame, LocalTTL: time.Hour, CheckShare: 0.001})
		require.NoError(b, err)
		defer func() { require.NoError(b, checked.Close()) }()
		ctx := b.Context()
		require.NoError(b, errorOf(checked.GetMany(ctx, inputRange(keys))))
		for i := 0; b.Loop(); i++ {
			_, _ = checked.Get(ctx, i%keys)
		}
	})
	require.NoError(b, l.Write(b.Context(), -1, func(context.Context) (int, error) {
		b.Run("beside a commit", hits)
		return 0, nil
	}))
}

// BenchmarkHitWithBasis sets hits on rows with five tags, or five dependencies, beside plain ones.
func BenchmarkHitWithBasis(b *testing.B) {
	const keys = 1000
	client := redistest.Start(b, redistest.Single).Client(b)
	open := func(cfg cache.Config[int, int]) *cache.Loader[int, int] {
		cfg.Name = redistest.Name(b)
		l, err := cache.New(client, cfg)
		require.NoError(b, err)
		b.Cleanup(func() { require.NoError(b, l.Close()) })
		return l
	}
	rows := open(cache.Config[int, int]{LoadMany: inputSame})
	kinds := []struct {
		name string
		cfg  cache.Config[int, int]
	}{
		{"plain", cache.Config[int, int]{LoadMany: inputSame}},
		{"tags", cache.Config[int, int]{LoadMany: inputSame, Tags: func(int, int) []string { return numbered(5) }}},
		{"dependencies", cache.Config[int, int]{Load: func(ctx context.Context, key int) (int, error) {
			return key, errorOf(rows.GetMany(ctx, []int{key, key + 1, key + 2, key + 3, key + 4}))
		}}},
	}
	for level, size := range map[string]int{"local": 0, "Redis": -1} {
		for _, kind := range kinds {
			kind.cfg.LocalSize = size
			l := open(kind.cfg)
			require.NoError(b, errorOf(l.GetMany(b.Context(), inputRange(keys))))
			b.Run(level+"/"+kind.name, func(b *testing.B) {
				ctx := b.Context()
				for i := 0; b.Loop(); i++ {
					_, _ = l.Get(ctx, i%keys)
				}
			})
		}
	}
}

// BenchmarkInvalidate sets a tag, and a key that has dependants, beside a plain key.
func BenchmarkInvalidate(b *testing.B) {
	client, ctx := redistest.Start(b, redistest.Single).Client(b), b.Context()
	rows, err := cache.New(client, cache.Config[int, int]{Name: "rows", LoadMany: inputSame})
	require.NoError(b, err)
	defer func() { require.NoError(b, rows.Close()) }()
	tiles, err := cache.New(client, cache.Config[int, int]{Name: "tiles", Load: rows.Get})
	require.NoError(b, err)
	defer func() { require.NoError(b, tiles.Close()) }()
	run := func(name string, invalidate func(i int) error) {
		b.Run(name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				require.NoError(b, invalidate(i))
			}
		})
	}
	run("key", func(i int) error { return rows.Invalidate(ctx, i) })
	run("tag", func(i int) error { return rows.InvalidateTags(ctx, strconv.Itoa(i)) })
	require.NoError(b, errorOf(tiles.Get(ctx, 1)))
	run("key with dependants", func(i int) error { return rows.Invalidate(ctx, i) })
}
