package cache_test

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func listed[K any](keys ...K) iter.Seq2[K, error] {
	return func(yield func(K, error) bool) {
		for _, key := range keys {
			if !yield(key, nil) {
				return
			}
		}
	}
}

// filter returns an instance's copy of the cache's Bloom filter, which starts with row 1.
func (f *fixture) filter() *bloom.Filter {
	f.Helper()
	filter, err := bloom.New(f.client, bloom.Config{Name: f.name, Capacity: 1000, RedisTimeout: time.Minute})
	require.NoError(f, err)
	f.Cleanup(func() { _ = filter.Close() })
	if len(f.srv.Keys(f, "bloom:{"+f.name)) == 0 {
		require.NoError(f, filter.Rebuild(f.Context(), listed("1")))
	}
	f.await("the filter", filter.Ready)
	return filter
}

func filteredBy(filter cache.Filter) option { return func(c *config) { c.Filter = filter } }

// counting returns a client that counts the commands for a key's entry.
func (f *fixture) counting(client rueidis.Client, key int) (rueidis.Client, *atomic.Int64) {
	var sent atomic.Int64
	return redistest.Tap(client, func(_ context.Context, cmds [][]string, send func()) error {
		for _, cmd := range cmds {
			if slices.Contains(cmd, f.id(key)) {
				sent.Add(1)
			}
		}
		send()
		return nil
	}), &sent
}

// emptyFilter calls every key absent, and notes what it is given.
type emptyFilter struct {
	added []string
	err   error
}

func (*emptyFilter) MayContain(context.Context, string) bool { return false }

func (e *emptyFilter) Add(_ context.Context, keys ...string) error {
	e.added = append(e.added, keys...)
	return e.err
}

func TestFilterSparesRedisAndSource(t *testing.T) {
	everywhere(t, func(f *fixture) {
		client, sent := f.counting(f.client, 2)
		a := f.instanceOn(client, filteredBy(f.filter()))
		assert.ErrorIs(f, f.get(a.Get, 2).failure(), cache.ErrNotFound)
		assert.Equal(f, map[int]string{1: "v1"}, f.getMany(a, 1, 2).value())
		assert.Zero(f, sent.Load())
		assert.Zero(f, f.db.loads(2))
		assert.EqualValues(f, 2, a.Stats().Filtered)

		f.db.set(2, "unannounced")
		f.expect(a.Strict().Get, 2, "unannounced")
		require.NoError(f, a.Close())
		assert.ErrorIs(f, f.get(a.Get, 2).failure(), cache.ErrClosed)
	})
}

func TestNewRowPassesFilter(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(filteredBy(f.filter())), f.instance(filteredBy(f.filter()))
		follower := f.invalidator(cache.InvalidatorConfig{Filter: f.filter()})
		for key := 2; key <= 5; key++ {
			require.ErrorIs(f, f.get(b.Get, key).failure(), cache.ErrNotFound)
			f.db.set(key, "new")
		}
		require.EqualValues(f, 4, b.Stats().Filtered)

		require.NoError(f, a.Invalidate(f.Context(), 2))
		f.expect(a.Get, 2, "new")
		require.NoError(f, a.Write(f.Context(), 3, func(ctx context.Context) (string, error) { return a.Get(ctx, 3) }))
		f.expect(a.Get, 3, "new")
		require.ErrorIs(f, a.Invalidate(hungUp(f), 4), cache.ErrPending)
		f.expect(a.Get, 4, "new")
		require.NoError(f, follower.Invalidate(f.Context(), "5"))
		for key := 2; key <= 5; key++ {
			f.awaitValue(b, key, "new")
		}
	})
}

func TestFilterGetsKeysAsSpelledAndCanFail(t *testing.T) {
	everywhere(t, func(f *fixture) {
		filter := &emptyFilter{err: errSource}
		a := f.instance(filteredBy(filter), func(c *config) { c.Key = func(key int) string { return "{%7B}" + strconv.Itoa(key) } })
		assert.ErrorIs(f, a.Invalidate(f.Context(), 1), cache.ErrPending)
		assert.ErrorIs(f, a.Write(f.Context(), 2, f.commit("v2")), cache.ErrPending)
		assert.Equal(f, []string{"{%7B}1", "{%7B}2"}, filter.added)
	})
}
