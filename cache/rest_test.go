package cache_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
)

func TestFailingSourceIsGivenRest(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		f.leaveStale()
		a := f.instance(staleIfError)
		f.db.fail(errSource)
		var last error
		for key := 2; a.Stats().RestedLoads < 100; key++ {
			require.Less(f, key, 200)
			_, last = a.Get(f.Context(), key)
			require.ErrorIs(f, last, errSource)
		}
		assert.ErrorIs(f, last, cache.ErrResting)
		assert.True(f, a.Stats().SourceResting)
		f.expect(a.Get, 1, "v1")

		f.db.fail(nil)
		keys, rows := f.db.fill(10, "row")
		f.awaitValue(a, 2, "row2")
		assert.Equal(f, rows, f.getMany(a, keys...).value())
		assert.False(f, a.Stats().SourceResting)
	})
}

func TestBadKeyRestsAlone(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		keys, rows := f.db.fill(5, "v")
		a := f.instance(onePlace, func(c *config) {
			c.Load = func(ctx context.Context, key int) (string, error) {
				if value, err := f.db.load(ctx, key); key != 1 || value == "mended" {
					return value, err
				}
				return "", context.DeadlineExceeded
			}
		})
		for reads := 0; a.Stats().RestedLoads < 100; reads++ {
			require.Less(f, reads, 200)
			_, _ = a.Get(f.Context(), 1)
		}
		got, err := f.getMany(a, keys...).result()
		assert.ErrorIs(f, err, context.DeadlineExceeded)
		delete(rows, 1)
		assert.Equal(f, rows, got)

		f.change(a, "mended")
		f.expect(a.Get, 1, "mended")
	})
}
