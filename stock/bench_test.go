package stock_test

import (
	"errors"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

func BenchmarkDeduct(b *testing.B) {
	client := redistest.Start(b, redistest.Single).Client(b)
	for _, c := range []struct {
		name           string
		units          int64
		callersPerCore int
		want           error
	}{
		{"few", 1e12, 1, nil},
		{"crowd", 1e12, 128, nil},
		{"sold out", 0, 128, stock.ErrInsufficient},
	} {
		b.Run(c.name, func(b *testing.B) {
			store, err := stock.New(client, stock.Config{Name: redistest.Name(b), RedisTimeout: patience})
			require.NoError(b, err)
			b.Cleanup(func() { assert.NoError(b, store.Close()) })
			require.NoError(b, store.Create(b.Context(), stock.Item{SKU: "tv", Units: c.units}))

			var buyers atomic.Int64
			b.SetParallelism(c.callersPerCore)
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					buyer := strconv.FormatInt(buyers.Add(1), 10)
					_, err := store.Deduct(b.Context(), orderOf(buyer, "tv", 1))
					if !errors.Is(err, c.want) {
						b.Errorf("Deduct returned %v, not %v", err, c.want)
						return
					}
				}
			})
		})
	}
}
