package audit_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/hotkey"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const bareLease = "v1 token 0 - lease\n"

func leasedUntil(end time.Time, size int) string {
	return fmt.Sprintf("v1 token %d - value 1 0 json -\n%s", end.UnixMilli(), text(size))
}

func TestSetTTL(t *testing.T) {
	onBoth(t, func(s site) {
		s.fill("cache:a:", 50, 1)
		s.do("HSET", "cache:a:hash", "f", "v")
		s.do("SET", "cache:b:short", "v", "EX", "600")
		s.do("SET", "cached:1", "v")
		s.do("SET", "stock:s:meta", "v")

		preview := s.audit(audit.Config{SetTTL: true, Preview: true})
		assert.EqualValues(s, 51, preview.Repairs[0].Keys)
		assert.EqualValues(s, -1, s.number("TTL", "cache:a:0"))

		report := s.audit(audit.Config{SetTTL: true})
		assert.EqualValues(s, 51, report.Repairs[0].Keys)
		assert.Len(s, report.Repairs[0].Examples, 10)
		ttls := map[int64]bool{}
		for _, key := range s.Keys(s, "cache:a:") {
			ttl := s.number("TTL", key)
			assert.InEpsilon(s, 86400, ttl, 0.101)
			ttls[ttl/60] = true
		}
		assert.Greater(s, len(ttls), 20, "jitter")
		assert.LessOrEqual(s, s.number("TTL", "cache:b:short"), int64(600))
		assert.EqualValues(s, -1, s.number("TTL", "cached:1"))
		assert.EqualValues(s, -1, s.number("TTL", "stock:s:meta"))
		assert.Empty(s, aboutKeys(s.audit(audit.Config{})))
	})
}

func TestSetTTLDoesNotMakeALeaseLastADay(t *testing.T) {
	onBoth(t, func(s site) {
		s.do("SET", "cache:a:1", bareLease)
		s.audit(audit.Config{SetTTL: true})
		ttl := s.number("PTTL", "cache:a:1")
		assert.NotEqualValues(s, -1, ttl)
		assert.LessOrEqual(s, ttl, int64(1500))
	})
}

func TestDropOversized(t *testing.T) {
	onBoth(t, func(s site) {
		s.do("SET", "cache:a:over", text(1<<20+1))
		s.do("RPUSH", "cache:a:list", text(1<<20), text(1<<20))
		s.do("SET", "cache:a:lapsed", leasedUntil(time.Now().Add(-time.Hour), 1<<20), "EX", "600")
		s.do("SET", "cache:a:at-the-limit", text(1<<20), "EX", "600")

		cfg := audit.Config{DropOversized: true, SetTTL: true, Preview: true}
		preview := s.audit(cfg)
		assert.Len(s, s.Keys(s, ""), 4)
		assert.True(s, preview.Serious())

		cfg.Preview = false
		report := s.audit(cfg)
		assert.Equal(s, []string{"cache:a:at-the-limit"}, s.Keys(s, ""))
		assert.False(s, report.Serious(), "what was serious is repaired")
		for _, r := range []audit.Report{preview, report} {
			assert.Zero(s, r.Repairs[0].Keys, "a key that is dropped gets no TTL")
			assert.ElementsMatch(s, []string{"cache:a:over", "cache:a:list", "cache:a:lapsed"}, r.Repairs[1].Examples)
		}

		s.do("SET", "cache:a:leased", leasedUntil(time.Now().Add(time.Hour), 1<<20), "EX", "600")
		s.do("SET", "upload:1", text(2<<20))
		assert.True(s, s.audit(cfg).Serious())
		assert.Len(s, s.Keys(s, ""), 3)
	})
}

func TestRepairsLookAgainAtAKeyThatChanged(t *testing.T) {
	onBoth(t, func(s site) {
		refill := func() { s.do("SET", "cache:a:1", "small", "EX", "600") }
		for _, cfg := range []audit.Config{{SetTTL: true}, {DropOversized: true}} {
			s.do("SET", "cache:a:1", text(2<<20))
			assert.Zero(s, s.before("EVALSHA", refill).audit(cfg).Repairs[0].Keys)
			assert.InDelta(s, 600, s.number("TTL", "cache:a:1"), 60)
		}
	})
}

func TestShedSparesHotKeysAndStopsInTime(t *testing.T) {
	onBoth(t, func(s site) {
		entries := 1500 * len(s.Addrs())
		s.fill("cache:a:", entries, 8000, "EX", "600")
		s.fill("session:", 100, 10)
		s.fill("cache:b:%7Branked%25", 50, 10, "EX", "600")
		s.fill("cache:c:", 50, 10, "EX", "600")
		var sampled []hotkey.Entry
		for i := range 50 {
			s.do("ZADD", "hotkey:{any}:v1:ranking", "10", fmt.Sprint("{ranked%", i))
			sampled = append(sampled, hotkey.Entry{Key: fmt.Sprint("cache:c:", i), Count: 10})
		}
		cfg := audit.Config{Shed: true, Sample: func(context.Context) ([]hotkey.Entry, error) { return sampled, nil }}

		s.limitMemory(0.78)
		assert.Zero(s, s.audit(cfg).Repairs[0].Keys)

		s.limitMemory(1.05) // Redis refuses writes
		cfg.Preview = true
		preview := s.audit(cfg)
		assert.True(s, preview.Serious())
		assert.Len(s, s.Keys(s, "cache:a:"), entries)

		cfg.Preview = false
		report := s.audit(cfg)
		assert.False(s, report.Serious(), "the high memory is repaired")
		assert.Equal(s, s.onEach("high-memory maxmemory!"), found(report, audit.HighMemory))
		assert.InEpsilon(s, preview.Repairs[0].Keys, report.Repairs[0].Keys, 0.2)
		assert.Len(s, s.Keys(s, "cache:a:"), entries-int(report.Repairs[0].Keys))
		assert.Len(s, s.Keys(s, "session:"), 100)
		assert.Len(s, s.Keys(s, "cache:b:"), 50)
		assert.Len(s, s.Keys(s, "cache:c:"), 50)
		for _, n := range s.audit(audit.Config{}).Nodes {
			assert.InDelta(s, 0.75, float64(n.UsedMemory)/float64(n.MaxMemory), 0.06)
		}
	})
}

func TestHighMemoryIsRepairedOnlyIfItHasFallen(t *testing.T) {
	t.Parallel()
	s := ownSite(t, redistest.Single)
	for i := range 4 {
		// A SET this large would leave a query buffer, which counts as used until Redis frees it.
		s.do("SETRANGE", fmt.Sprint("cache:a:", i), fmt.Sprint(2<<20), "x")
	}
	s.limitMemory(0.95)
	report := s.audit(audit.Config{DropOversized: true})
	assert.Len(s, found(report, audit.HighMemory), 1)
	assert.False(s, report.Serious())

	s.fill("session:", 1000, 8000)
	s.fill("cache:a:", 10, 10, "EX", "600")
	s.limitMemory(0.95)
	report = s.audit(audit.Config{Shed: true})
	assert.EqualValues(s, 10, report.Repairs[0].Keys)
	require.True(s, report.Serious())
	assert.Contains(s, report.Findings[0].Problem, "After the repairs")
	assert.NotContains(s, report.Findings[0].Advice, "shed", "it has been tried")
}

func TestShedLeavesALoadItsLease(t *testing.T) {
	onBoth(t, func(s site) {
		var loads atomic.Int32
		loading, release, got := make(chan struct{}, 9), make(chan struct{}), make(chan error)
		loader, err := cache.New(s.client, cache.Config[int, int]{
			Name: "a", LocalSize: -1, RedisTimeout: patience, LoadTimeout: patience,
			Load: func(context.Context, int) (int, error) {
				loads.Add(1)
				loading <- struct{}{}
				<-release
				return 7, nil
			},
		})
		require.NoError(s, err)
		defer loader.Close()
		go func() { _, err := loader.Get(s.Context(), 1); got <- err }()
		<-loading
		s.do("SET", "cache:a:cold", "v")

		s.OnEach(s, "CONFIG", "SET", "maxmemory", "1")
		assert.Equal(s, []string{"cache:a:cold"}, s.audit(audit.Config{Shed: true}).Repairs[0].Examples)
		s.OnEach(s, "CONFIG", "SET", "maxmemory", "0")
		close(release)
		require.NoError(s, <-got)
		_, err = loader.Get(s.Context(), 1)
		require.NoError(s, err)
		assert.EqualValues(s, 1, loads.Load())
	})
}

func TestShedWaitsUntilTheHotKeysAreKnown(t *testing.T) {
	onBoth(t, func(s site) {
		s.fill("cache:a:", 20, 1, "EX", "600")
		s.do("ZADD", "hotkey:{a}:v1:ranking", "10", "1")
		restricted := s.as("~*", "+@all", "-zrevrange")
		s.OnEach(s, "CONFIG", "SET", "maxmemory", "1")
		assert.Equal(s, []string{"rankings", "shed repair"}, skipped(restricted.audit(audit.Config{Shed: true})))
		assert.Equal(s, []string{"sample of hot keys", "shed repair"}, skipped(s.audit(audit.Config{
			Shed: true, Sample: func(context.Context) ([]hotkey.Entry, error) { return nil, errors.New("refused") },
		})))
		assert.Len(s, s.Keys(s, "cache:"), 20)
	})
}
