package cache_test

import (
	"context"
	"errors"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// beginClose returns once the instance turns new calls away.
func (f *fixture) beginClose(l *loader) *call[bool] {
	f.Helper()
	closing := begin(f, func(ctx context.Context) (bool, error) {
		ctx.Done() // lets begin return
		return true, l.Close()
	})
	f.await("ErrClosed", func() bool {
		_, err := l.GetMany(f.Context(), nil)
		return errors.Is(err, cache.ErrClosed)
	})
	return closing
}

func TestCallsAfterClose(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance()
		f.expect(a.Get, 1, "v1")
		require.NoError(f, a.Close())
		require.NoError(f, a.Close())

		for _, err := range []error{
			f.get(a.Get, 1).failure(),
			f.get(a.Strict().Get, 1).failure(),
			f.getMany(a, 1).failure(),
			a.Invalidate(f.Context(), 1),
			a.Write(f.Context(), 1, f.commit("v2")),
			a.Clear(f.Context()),
		} {
			assert.ErrorIs(f, err, cache.ErrClosed)
		}
		assert.False(f, a.Stats().Subscribed)
		assert.Contains(f, f.entry(1), `"v1"`, "the client stays open")
	})
}

func TestCloseLetsLoadsAndWritesFinish(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance()
		f.db.set(2, "loaded")
		read, load := f.pausedGet(a.Get, 2)
		write, commit := f.pausedWrite(a, "written")
		closing := f.beginClose(a)
		load.open()
		commit.open()

		closing.value()
		assert.Contains(f, f.entry(1), write.value())
		assert.Contains(f, f.entry(2), read.value())
	})
}

func TestCloseReleasesWaiters(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance()
		f.leaseTo(1)
		waiter := f.get(a.Get, 1)
		f.awaitWaiter()
		require.NoError(f, a.Close())
		assert.ErrorIs(f, waiter.failure(), cache.ErrClosed)
	})
}

func TestCloseDeliversPendingInvalidations(t *testing.T) {
	everywhere(t, func(f *fixture) {
		client, allow := f.refusing("drop ")
		a := f.instanceOn(client)
		f.expect(a.Get, 1, "v1")
		require.ErrorIs(f, a.Invalidate(f.Context(), 1), cache.ErrPending)
		closing := f.beginClose(a)
		allow()
		closing.value()
		assert.Empty(f, f.entry(1))
	})
}

func TestCloseReportsWhatItCouldNotFinish(t *testing.T) {
	t.Parallel()
	f := newFixture(t, redistest.Start(t, redistest.Mini))
	a, link := f.linked(impatient)
	stuck, _ := f.pausedGet(a.Get, 3)
	link.Silence()
	require.ErrorIs(f, a.Invalidate(f.Context(), 1, 2), cache.ErrPending)

	err := f.beginClose(a).failure()
	assert.ErrorIs(f, err, cache.ErrPending)
	assert.ErrorContains(f, err, "2 keys")
	assert.ErrorIs(f, stuck.failure(), cache.ErrClosed)
	assert.NoError(f, a.Close())
}

func TestCloseStopsGoroutines(t *testing.T) {
	everywhere(t, func(f *fixture) {
		// Goroutines inherit a label, which tells this instance's from other tests'.
		running := func() (stacks []string) {
			var profile strings.Builder
			require.NoError(f, pprof.Lookup("goroutine").WriteTo(&profile, 1))
			for stack := range strings.SplitSeq(profile.String(), "\n\n") {
				if strings.Contains(stack, `"`+f.name+`"`) && strings.Contains(stack, "/service.") {
					stacks = append(stacks, stack)
				}
			}
			return stacks
		}
		var a *loader
		pprof.Do(f.Context(), pprof.Labels("instance", f.name), func(context.Context) {
			a = f.instance()
			f.expect(a.Get, 1, "v1")
		})
		require.NotEmpty(f, running())
		require.NoError(f, a.Close())
		f.await("the goroutines to end", func() bool { return len(running()) == 0 })
	})
}
