// The race detector would add much time and find nothing here.
//go:build !race

package audit_test

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// A third each: findings, entries with many different TTLs, and a prefix for every key.
const plantKeys = `for i = tonumber(ARGV[1]), ARGV[1] + ARGV[2] - 1 do
  if i % 3 == 0 then redis.call('SET', 'cache:forever:' .. i, 'v')
  elseif i % 3 == 1 then redis.call('SET', 'cache:a:' .. i, 'v', 'EX', 3600 + i)
  else redis.call('SET', i .. ':own-prefix', 'v') end
end
return 1`

func TestMemoryIsFlatUpToAMillionKeys(t *testing.T) {
	const batch, all = 100_000, 1_000_000
	s := ownSite(t, redistest.Single)
	for first := 0; first < all; first += batch / 10 {
		s.OnEach(s, "EVAL", plantKeys, "0", strconv.Itoa(first), strconv.Itoa(batch/10))
	}

	var heaps []int64 // live, after each batch
	s.audit(audit.Config{RedisTimeout: patience, Progress: func(done, _ int64) {
		if done/batch > int64(len(heaps)) {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			heaps = append(heaps, int64(stats.HeapAlloc))
		}
	}})
	require.Len(t, heaps, all/batch)
	assert.Less(t, heaps[len(heaps)-1]-heaps[0], int64(2<<20), "the heap by batch: %v", heaps)
}
