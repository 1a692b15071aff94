package bloom_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const benchKeys = 1 << 17

func benchFilter(b *testing.B) *bloom.Filter {
	client := redistest.Start(b, redistest.Single).Client(b)
	filter, err := bloom.New(client, bloom.Config{Name: "bench", Capacity: 2 * benchKeys})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, filter.Close()) })
	require.NoError(b, filter.Rebuild(b.Context(), keys(numbered("present:", benchKeys)...)))
	require.Eventually(b, filter.Ready, patience, patience/10_000)
	return filter
}

func BenchmarkMayContain(b *testing.B) {
	filter := benchFilter(b)
	for _, kind := range []string{"present", "absent"} {
		b.Run(kind, func(b *testing.B) {
			ctx, asked := b.Context(), numbered(kind+":", benchKeys)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				filter.MayContain(ctx, asked[i%benchKeys])
			}
		})
	}
}

func BenchmarkAdd(b *testing.B) {
	filter, added := benchFilter(b), numbered("new:", benchKeys)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		require.NoError(b, filter.Add(b.Context(), added[i%benchKeys]))
	}
}
