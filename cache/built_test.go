package cache_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
)

// listing returns an instance of another cache, whose Load wraps what get returns in brackets.
func (f *fixture) listing(name string, get getFunc) *loader {
	return f.instance(func(c *config) {
		c.Name = f.name + "." + name
		c.Load = func(ctx context.Context, key int) (string, error) {
			value, err := get(ctx, key)
			return "[" + value + "]", err
		}
	})
}

func untracked(get getFunc) getFunc {
	return func(ctx context.Context, key int) (string, error) { return get(cache.Untracked(ctx), key) }
}

func oneOfMany(l *loader) getFunc {
	return func(ctx context.Context, key int) (string, error) {
		rows, err := l.GetMany(ctx, []int{key})
		return rows[key], err
	}
}

func TestNothingIsBuiltOnALocalCopy(t *testing.T) {
	everywhere(t, func(f *fixture) {
		products := f.instanceOn(f.lagging(), lastingCopies)
		f.expect(products.Get, 1, "v1")
		f.change(f.instance(), "v2")
		f.expect(products.Get, 1, "v1")
		f.expect(f.listing("get", products.Get).Get, 1, "[v2]")

		f.change(f.instance(), "v3")
		f.expect(f.listing("many", oneOfMany(products)).Get, 1, "[v3]")

		f.change(f.instance(), "v4")
		written := f.listing("written", nil)
		require.NoError(f, written.Write(f.Context(), 1, func(ctx context.Context) (string, error) { return products.Get(ctx, 1) }))
		f.expect(written.Get, 1, "v4")
	})
}

func TestNothingIsBuiltOnAnOlderRead(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.expect(f.instance().Get, 1, "v1")
		client, reply := f.delayReply(f.lagging())
		products := f.instanceOn(client)
		// Tracking would have the reads talk to Redis, and wait, before the steps that are arranged here.
		early := f.get(f.listing("early", untracked(products.Get)).Get, 1)
		reply.await()
		f.change(f.instance(), "v2")
		asking := make(chan struct{})
		late := f.get(f.listing("late", func(ctx context.Context, key int) (string, error) {
			// Done is first asked for once the read has joined the flight that waits for its reply.
			return products.Get(watchedContext{cache.Untracked(ctx), sync.OnceFunc(func() { close(asking) })}, key)
		}).Get, 1)
		receive(f.T, asking)
		reply.open()
		assert.Equal(f, "[v1]", early.value())
		assert.Equal(f, "[v2]", late.value())
	})
}

func TestNothingIsBuiltOnTheFilter(t *testing.T) {
	everywhere(t, func(f *fixture) {
		products := f.instance(filteredBy(&emptyFilter{}))
		require.ErrorIs(f, f.get(products.Get, 1).failure(), cache.ErrNotFound)
		f.expect(f.listing("list", products.Get).Get, 1, "[v1]")
	})
}

func TestNothingIsBuiltOnAReplica(t *testing.T) {
	everywhere(t, func(f *fixture) {
		products := f.instance(noLocal, func(c *config) { c.ReplicaClient = f.client })
		f.awaitReplicaRead(products, "v1")
		before := products.Stats().ReplicaReads
		f.expect(f.listing("list", products.Get).Get, 1, "[v1]")
		assert.Equal(f, before, products.Stats().ReplicaReads)
	})
}

func TestLoadWaitsForTheRefreshOfAStaleValue(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveStale()
		f.db.set(1, "v2")
		f.expect(f.listing("list", f.instance(revalidate).Get).Get, 1, "[v2]")
	})
}

func TestWhatIsBuiltOnAStandInIsNotCached(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		option  option
		standIn string
	}{"Fallback": {fallback, "fallback"}, "StaleIfError": {staleIfError, "v1"}, "StaleWhileRevalidate": {revalidate, "v1"}} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(f *fixture) {
				f.leaveStale()
				products := f.instance(c.option)
				page := f.listing("page", f.listing("list", oneOfMany(products)).Get)
				f.db.fail(errSource)
				f.expect(page.Get, 1, "[["+c.standIn+"]]")
				assert.ErrorContains(f, f.get(page.Strict().Get, 1).failure(), "a stale value or a Fallback")
				assert.ErrorContains(f, page.Refresh(f.Context(), 1), "a stale value or a Fallback")
				require.NoError(f, page.Write(f.Context(), 1, func(ctx context.Context) (string, error) { return products.Get(ctx, 1) }))

				f.db.fail(nil)
				f.db.set(1, "v2")
				f.expect(page.Get, 1, "[[v2]]")
			})
		})
	}
}

func TestCtxOfAnEndedLoadReadsMemoryAgain(t *testing.T) {
	everywhere(t, func(f *fixture) {
		products, leaked := f.instance(), make(chan context.Context, 1)
		f.expect(f.listing("list", func(ctx context.Context, key int) (string, error) {
			leaked <- context.WithoutCancel(ctx)
			return products.Get(ctx, key)
		}).Get, 1, "[v1]")
		_, err := products.Get(<-leaked, 1)
		require.NoError(f, err)
		assert.EqualValues(f, 1, products.Stats().LocalHits)
	})
}
