package cache_test

import (
	"slices"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func (f *fixture) ttl(key int) time.Duration {
	f.Helper()
	millis, err := f.redis("PTTL", key).AsInt64()
	require.NoError(f, err)
	return time.Duration(millis) * time.Millisecond
}

func TestEachLevelAnswersInTurn(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(), f.instance()
		for _, l := range []*loader{a, a, b, b} {
			f.expect(l.Get, 1, "v1")
			assert.ErrorIs(f, f.get(l.Get, 2).failure(), cache.ErrNotFound)
		}
		first := a.Stats()
		assert.Equal(f, cache.Stats{Misses: 2, LocalHits: 2, Loads: 2, LoadTime: first.LoadTime, Subscribed: true, LocalEntries: 2}, first)
		assert.Equal(f, cache.Stats{RedisHits: 2, LocalHits: 2, Subscribed: true, LocalEntries: 2}, b.Stats())
	})
}

func TestNullCachingCanBeTurnedOff(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance(func(c *config) { c.NotFoundTTL = -1 })
		assert.ErrorIs(f, f.get(a.Get, 2).failure(), cache.ErrNotFound)
		assert.Empty(f, f.entry(2))
		f.db.set(2, "created")
		f.expect(a.Get, 2, "created")
	})
}

func TestLocalCopyEndsWithFreshness(t *testing.T) {
	everywhere(t, func(f *fixture) {
		const ttl = 100 * time.Millisecond
		brief := func(c *config) { c.TTL, c.NotFoundTTL, c.Jitter, c.StaleIfError = ttl, ttl, -1, time.Hour }
		instances := []*loader{f.instance(brief), f.instance(brief)}
		for _, l := range instances {
			assert.Equal(f, map[int]string{1: "v1"}, f.getMany(l, 1, 2).value())
		}
		_, rows := f.db.fill(2, "new")
		time.Sleep(2 * ttl)
		for _, l := range instances {
			assert.Equal(f, rows, f.getMany(l, 1, 2).value())
		}
	})
}

func TestTTLsAreSpread(t *testing.T) {
	everywhere(t, func(f *fixture) {
		keys, _ := f.db.fill(60, "v")
		a := f.instance(f.batched, staleIfError, func(c *config) { c.TTL = 100 * time.Hour })
		f.getMany(a, append(keys, 0)...).value()

		var hours []float64
		for _, key := range keys {
			hours = append(hours, f.ttl(key).Hours()-1) // less StaleIfError
		}
		assert.InDelta(f, 94, slices.Min(hours), 4.01)
		assert.InDelta(f, 106, slices.Max(hours), 4.01)
		assert.InDelta(f, 60, f.ttl(0).Seconds(), 6+patience.Seconds())
	})
}

func TestFreshnessFollowsRedisClock(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		t.Run(skew.String(), func(t *testing.T) {
			t.Parallel()
			server, now := miniredis.RunT(t), time.Now().Add(skew)
			server.SetTime(now)
			client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{server.Addr()}, DisableCache: true, AlwaysRESP2: true})
			require.NoError(t, err)
			t.Cleanup(client.Close)
			f := &fixture{T: t, client: client, name: redistest.Name(t), db: newTable(t)}

			a := f.instance(noLocal)
			f.expect(a.Get, 1, "v1")
			f.db.set(1, "v2")
			f.expect(a.Get, 1, "v1")

			server.SetTime(now.Add(time.Hour)) // the key itself stays
			f.awaitValue(a, 1, "v2")
		})
	}
}
