package audit_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func BenchmarkRun(b *testing.B) {
	const keys = 10_000
	srv := redistest.Start(b, redistest.Single)
	srv.OnEach(b, "EVAL", `for i = 1, ARGV[1] do redis.call('SET', 'cache:a:' .. i, 'v', 'EX', 3600 + i) end return 1`, "0", strconv.Itoa(keys))
	client := srv.Client(b)
	b.ReportAllocs()
	for b.Loop() {
		_, err := audit.Run(b.Context(), client, audit.Config{KeysPerSecond: 10_000_000})
		require.NoError(b, err)
	}
	b.ReportMetric(float64(b.N)*keys/b.Elapsed().Seconds(), "keys/s")
}
