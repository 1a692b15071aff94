package lock_test

import (
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
)

func benchLocker(b *testing.B) *lock.Locker {
	l, err := lock.New(redistest.Start(b, redistest.Single).Client(b), lock.Config{Name: "bench"})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, l.Close()) })
	return l
}

func BenchmarkAcquireAndRelease(b *testing.B) {
	for name, keys := range map[string]int64{"free": 1 << 20, "contended": 1} {
		b.Run(name, func(b *testing.B) {
			l := benchLocker(b)
			var next atomic.Int64
			b.ReportAllocs()
			b.SetParallelism(8)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					held, err := l.Acquire(b.Context(), strconv.FormatInt(next.Add(1)%keys, 10))
					if err == nil {
						err = held.Release(b.Context())
					}
					if err != nil {
						b.Error(err)
					}
				}
			})
		})
	}
}
