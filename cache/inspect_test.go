package cache_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
)

func (f *fixture) inspect(l *loader, key int) cache.Inspection {
	f.Helper()
	in, err := l.Inspect(f.Context(), key)
	require.NoError(f, err)
	return in
}

func (f *fixture) setTTL(l *loader, ttl time.Duration) bool {
	f.Helper()
	cached, err := l.SetTTL(f.Context(), 1, ttl)
	require.NoError(f, err)
	return cached
}

func TestInspect(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, link := f.linked(func(c *config) { c.LocalTTL, c.Jitter = 10*time.Minute, -1 })
		assert.Zero(f, f.inspect(a, 1))
		assert.Empty(f, f.entry(1))
		f.getMany(a, 1, 2).value()

		before, in := a.Stats(), f.inspect(a, 1)
		assert.InDelta(f, 10, in.LocalTTL.Minutes(), 1)
		assert.InDelta(f, 30, in.TTL.Minutes(), 1)
		assert.Equal(f, cache.Inspection{InMemory: true, LocalTTL: in.LocalTTL, InRedis: true, TTL: in.TTL, Size: len(`"v1"`), Age: in.Age, Reason: in.Reason}, in)
		assert.True(f, f.inspect(a, 2).NotFound)
		assert.Equal(f, before, a.Stats())
		other := f.inspect(f.instance(rawCodec), 1)
		assert.Equal(f, cache.Inspection{Age: other.Age, Reason: other.Reason}, other)
		assert.Contains(f, other.Reason, "another Schema")

		require.NoError(f, a.Invalidate(f.Context(), 1))
		require.NoError(f, f.redis("RPUSH", 1, "wrong type").Error())
		assert.Zero(f, f.inspect(a, 1))

		link.Cut()
		_, err := a.Inspect(f.Context(), 1)
		assert.ErrorIs(f, err, cache.ErrUnavailable)
		_, err = a.SetTTL(f.Context(), 1, time.Hour)
		assert.ErrorIs(f, err, cache.ErrUnavailable)
	})
}

func TestSetTTL(t *testing.T) {
	everywhere(t, func(f *fixture) {
		value := "\x00\n\xff" + strings.Repeat("x", 1<<20-3)
		f.db.set(1, value)
		a, b := f.instance(rawCodec, compressAbove(-1), staleIfError, lastingCopies), f.instance(rawCodec, lastingCopies)
		assert.False(f, f.setTTL(a, time.Hour))
		f.expect(a.Get, 1, value)

		assert.True(f, f.setTTL(a, 5*time.Hour))
		assert.InDelta(f, 5, f.inspect(a, 1).TTL.Hours(), 0.1)
		assert.InDelta(f, 6, f.ttl(1).Hours(), 0.1, "with the stale period")
		f.expect(a.Get, 1, value)
		f.expect(b.Get, 1, value)
		assert.Equal(f, 1, f.db.loads(1))

		f.db.set(1, "v2")
		assert.True(f, f.setTTL(a, time.Millisecond))
		f.awaitValue(a, 1, "v2")
		f.awaitValue(b, 1, "v2")
	})
}

func TestSetTTLDropsCopiesOfEvictedEntry(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(), f.instance(lastingCopies)
		f.expect(b.Get, 1, "v1")
		f.evict(1)
		f.db.set(1, "v2")
		assert.False(f, f.setTTL(a, time.Millisecond))
		f.awaitValue(b, 1, "v2")
	})
}

func TestSetTTLLeavesLeasesAndPendingKeysAlone(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance()
		reader, load := f.pausedGet(a.Get, 1)
		assert.False(f, f.setTTL(f.instance(), time.Hour))
		load.open()
		reader.value()

		load = f.db.pause()
		refreshing := f.refresh(a, 1)
		load.await()
		assert.True(f, f.setTTL(a, 5*time.Hour))
		load.open()
		refreshing.value()
		assert.InDelta(f, 30, f.ttl(1).Minutes(), 4, "the fill still had its lease")

		client, _ := f.refusing("clear ")
		b := f.instanceOn(client)
		require.ErrorIs(f, b.Clear(f.Context()), cache.ErrPending)
		assert.False(f, f.setTTL(b, 5*time.Hour))
	})
}
