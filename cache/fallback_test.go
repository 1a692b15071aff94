package cache_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
)

func fallback(c *config) {
	c.Fallback = func(_ context.Context, key int, cause error) (string, error) {
		if key == 3 {
			return "", cache.ErrNotFound
		}
		if key == 4 || !errors.Is(cause, errSource) {
			return "", fmt.Errorf("no fallback: %w", cause)
		}
		return "fallback", nil
	}
}

func TestFallbackIsNeverCached(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance(fallback)
		f.db.fail(errSource)
		f.expect(a.Get, 1, "fallback")
		assert.Equal(f, map[int]string{1: "fallback"}, f.getMany(a, 1, 3).value())
		rows, err := f.getMany(a, 1, 4).result()
		assert.ErrorContains(f, err, "no fallback")
		assert.Equal(f, map[int]string{1: "fallback"}, rows)
		assert.EqualValues(f, 5, a.Stats().Fallbacks)

		f.db.fail(nil)
		f.expect(a.Get, 1, "v1")
	})
}

func TestWhenFallbackIsNotCalled(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveStale()
		a := f.instance(fallback, staleIfError)
		assert.ErrorIs(f, f.get(a.Get, 9).failure(), cache.ErrNotFound)
		f.db.fail(cache.ErrNotFound)
		b := f.instance(fallback, f.batched)
		assert.ErrorIs(f, f.get(b.Get, 2).failure(), cache.ErrNotFound)
		assert.Zero(f, b.Stats().Fallbacks)

		f.db.fail(errSource)
		f.expect(a.Get, 1, "v1")
		assert.ErrorIs(f, f.get(a.Strict().Get, 2).failure(), errSource)
		_, err := a.Get(hungUp(f), 2)
		assert.ErrorIs(f, err, context.Canceled)
		assert.ErrorIs(f, a.Write(f.Context(), 1, func(ctx context.Context) (string, error) { return a.Get(ctx, 2) }), errSource)
		require.NoError(f, a.Close())
		assert.ErrorIs(f, f.get(a.Get, 2).failure(), cache.ErrClosed)
		assert.Zero(f, a.Stats().Fallbacks)
	})
}
