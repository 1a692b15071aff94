package cache_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestOverlappingBatchesLoadEachKeyOnce(t *testing.T) {
	t.Parallel()
	for name, shared := range map[string]bool{"one instance": true, "two instances": false} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(f *fixture) {
				f.db.set(2, "v2")
				a := f.instance(f.batched)
				b := a
				if !shared {
					b = f.instance(f.batched)
				}
				firstLoad, secondLoad := f.db.pause(), f.db.pause()
				first := f.getMany(a, 1, 2)
				firstLoad.await()
				second, single := f.getMany(b, 2, 3), f.get(b.Get, 2)
				secondLoad.await() // of 3, while 2 is still being waited for
				secondLoad.open()
				firstLoad.open()

				assert.Equal(f, map[int]string{1: "v1", 2: "v2"}, first.value())
				assert.Equal(f, map[int]string{2: "v2"}, second.value())
				assert.Equal(f, "v2", single.value())
				assert.ErrorIs(f, f.get(a.Get, 3).failure(), cache.ErrNotFound)
				for key := 1; key <= 3; key++ {
					assert.Equal(f, 1, f.db.loads(key))
				}
			})
		})
	}
}

func TestKeysThatTakeAnotherTripShareTheLoad(t *testing.T) {
	everywhere(t, func(f *fixture) {
		keys, rows := f.db.fill(2, "v")
		require.NoError(f, f.redis("SET", 2, "not an entry").Error())
		a := f.instance(f.batched)
		assert.Equal(f, rows, f.getMany(a, keys...).value())
		assert.EqualValues(f, 1, a.Stats().Loads)
	})
}

func TestFailedBatchCachesNothing(t *testing.T) {
	everywhere(t, func(f *fixture) {
		keys, rows := f.db.fill(3, "v")
		a := f.instance(f.batched)
		f.expect(a.Get, 1, "v1")
		f.db.fail(errSource)
		got, err := f.getMany(a, keys...).result()
		assert.ErrorIs(f, err, errSource)
		assert.Equal(f, map[int]string{1: "v1"}, got)
		assert.Equal(f, []string{f.id(1)}, entryKeys(f, f.srv, "cache:"+f.name))

		f.db.fail(nil)
		assert.Equal(f, rows, f.getMany(a, keys...).value())
	})
}

func TestInvalidateBeatsOneKeyOfBatch(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.db.set(2, "other")
		a := f.instanceOn(f.lagging(), f.batched)
		load := f.db.pause()
		batch := f.getMany(a, 1, 2)
		load.await()
		f.change(f.instance(), "v2")
		load.open()
		batch.value()

		assert.Equal(f, map[int]string{1: "v2", 2: "other"}, f.getMany(a, 1, 2).value())
		assert.Equal(f, 1, f.db.loads(2))
	})
}

func TestBatchAcrossSlots(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		keys, rows := f.db.fill(100, "old")
		a, b := f.instance(f.batched), f.instance()
		assert.Equal(f, rows, f.getMany(a, keys...).value())
		assert.Equal(f, rows, f.getMany(b, keys...).value())
		assert.Zero(f, b.Stats().Loads)

		_, rows = f.db.fill(100, "new")
		require.NoError(f, b.Invalidate(f.Context(), keys...))
		assert.Empty(f, entryKeys(f, f.srv, "cache:"+f.name))
		assert.Equal(f, rows, f.getMany(b, keys...).value())
		assert.Zero(f, a.Stats().RedisErrors+b.Stats().RedisErrors)
	})
}

func TestLoadManyGetsEachKeyOnceInChunks(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		f := newFixture(t, srv)
		keys, rows := f.db.fill(600, "v")
		var (
			mu    sync.Mutex
			sizes []int
		)
		a := f.instance(func(c *config) {
			c.LoadMany = func(ctx context.Context, keys []int) (map[int]string, error) {
				mu.Lock()
				defer mu.Unlock()
				sizes = append(sizes, len(keys))
				return f.db.loadMany(ctx, keys)
			}
		})
		assert.Equal(f, rows, f.getMany(a, append(keys, keys...)...).value())
		assert.Equal(f, []int{250, 250, 100}, sizes)
	})
}

func TestBatchWithoutLoadManyKeepsToMaxLoads(t *testing.T) {
	everywhere(t, func(f *fixture) {
		keys, rows := f.db.fill(10, "v")
		a := f.instance(func(c *config) { c.MaxLoads = 2 })
		loads := []*gate{f.db.pause(), f.db.pause()}
		batch := f.getMany(a, keys...)
		for _, load := range loads {
			load.await()
		}
		assert.Len(f, entryKeys(f, f.srv, "cache:"+f.name), 2, "no key is leased ahead of its load")
		for _, load := range loads {
			load.open()
		}
		assert.Equal(f, rows, batch.value())
	})
}

func TestBatchGivesUpOnSourceThatTimesOut(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		f := newFixture(t, srv)
		keys, _ := f.db.fill(600, "v")
		f.db.fail(context.DeadlineExceeded)
		for _, l := range []*loader{f.instance(f.batched), f.instance(onePlace)} {
			assert.ErrorIs(f, f.getMany(l, keys...).failure(), context.DeadlineExceeded)
			assert.EqualValues(f, 2, l.Stats().Loads, "the first timeout could be one key's")
		}
	})
}
