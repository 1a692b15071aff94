package cache_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
)

func TestFailingSourceIsGivenRest(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		f.leaveStale()
		a := f.instance(staleIfError)
		f.db.set(-1, "good")
		f.expect(a.Get, -1, "good")
		f.db.fail(errSource)
		for key := 1000; key < 1020; key++ {
			require.ErrorIs(f, f.get(a.Get, key).failure(), errSource)
		}
		f.await("the good key to fail too", func() bool { return a.Stats().SourceResting })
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

func TestSourceThatNeverWorkedIsGivenRest(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		a := f.instance()
		f.db.fail(errSource)
		for key := range 200 {
			require.ErrorIs(f, f.get(a.Get, key).failure(), errSource)
		}
		assert.True(f, a.Stats().SourceResting)
	})
}

func TestManyBadKeysFailNoHealthyOne(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		keys, rows := f.db.fill(3, "v")
		f.expect(f.instance().Get, 1, "v1")
		a := f.instance(func(c *config) {
			c.Load = func(ctx context.Context, key int) (string, error) {
				if key < 0 {
					return "", errSource
				}
				return f.db.load(ctx, key)
			}
		})
		f.expect(a.Get, 1, "v1") // a Redis hit
		first, second := f.db.pause(), f.db.pause()
		for bad := range 250 {
			require.ErrorIs(f, f.get(a.Get, -1-bad).failure(), errSource)
		}
		first.await() // the good key is being tried, and has yet to answer
		second.await()
		assert.Equal(f, rows, f.getMany(a, keys...).value())
		first.open()
		second.open()
		assert.Zero(f, a.Stats().RestedLoads)
	})
}

// hangsOn makes each LoadMany with that key wait until its ctx ends.
func (f *fixture) hangsOn(key int) option {
	return func(c *config) {
		c.Load = nil
		c.LoadMany = func(ctx context.Context, keys []int) (map[int]string, error) {
			if slices.Contains(keys, key) {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return f.db.loadMany(ctx, keys)
		}
	}
}

func TestBatchWithABadKeyIsDivided(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		keys, rows := f.db.fill(40, "v")
		delete(rows, 7)
		hung := f.instance(f.hangsOn(7), func(c *config) { c.LoadTimeout = time.Second })
		failing := f.instance(func(c *config) {
			c.Name, c.Load = f.name+"-failing", nil
			c.LoadMany = func(ctx context.Context, keys []int) (map[int]string, error) {
				if slices.Contains(keys, 7) {
					return nil, errSource
				}
				return f.db.loadMany(ctx, keys)
			}
		})
		for l, tries := range map[*loader]int{hung: 3, failing: 5} {
			var got map[int]string
			for range tries {
				var err error
				got, err = f.getMany(l, keys...).result()
				require.Error(f, err)
			}
			assert.Equal(f, rows, got)
		}
	})
}

func TestCallerWhoJoinedAFailedBatchTriesAgain(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance(f.batched)
		f.db.fail(errSource)
		load := f.db.pause()
		batch := f.getMany(a, 1, 2)
		load.await()
		f.db.fail(nil)
		read := f.get(a.Get, 1)
		load.open()
		require.ErrorIs(f, batch.failure(), errSource)
		assert.Equal(f, "v1", read.value())
	})
}
