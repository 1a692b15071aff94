package cache_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
)

func (f *fixture) invalidator(cfg cache.InvalidatorConfig) *cache.Invalidator {
	f.Helper()
	cfg.Name, cfg.RedisTimeout = f.name, time.Minute
	v, err := cache.NewInvalidator(f.client, cfg)
	require.NoError(f, err)
	f.Cleanup(func() { _ = v.Close() })
	return v
}

func TestInvalidatorReachesLoaders(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, v := f.instance(lastingCopies, func(c *config) { c.Schema = 3 }), f.invalidator(cache.InvalidatorConfig{})
		f.expect(a.Get, 1, "v1")
		for value, invalidate := range map[string]func(context.Context) error{
			"by key":    func(ctx context.Context) error { return v.Invalidate(ctx, "1") },
			"by prefix": func(ctx context.Context) error { return v.InvalidatePrefix(ctx, "1") },
			"all":       v.Clear,
		} {
			f.db.set(1, value)
			require.NoError(f, invalidate(f.Context()))
			f.awaitValue(a, 1, value)
		}
		assert.EqualValues(f, 1, v.Stats().Invalidations)
		require.NoError(f, v.Close())
		assert.ErrorIs(f, v.Invalidate(f.Context(), "1"), cache.ErrClosed)
	})
}

func TestInvalidatorRepeats(t *testing.T) {
	everywhere(t, func(f *fixture) {
		v := f.invalidator(cache.InvalidatorConfig{InvalidateAgain: time.Millisecond})
		client, drops := f.hearing()
		f.instanceOn(client)
		require.NoError(f, v.Invalidate(f.Context(), "1"))
		f.await("two messages", func() bool { return drops.Load() == 2 })
	})
}

// hearing returns a client that counts the invalidations it hears of.
func (f *fixture) hearing() (rueidis.Client, *atomic.Int64) {
	var drops atomic.Int64
	return filteredClient{f.client, func(m rueidis.PubSubMessage) bool {
		if strings.HasPrefix(m.Message, "drop ") {
			drops.Add(1)
		}
		return true
	}}, &drops
}
