package cache_test

import (
	"context"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
)

// pastLease outlasts a lease that nobody renews.
const pastLease = 2 * time.Second

func TestStampedeLoadsOnce(t *testing.T) {
	everywhere(t, func(f *fixture) {
		instances := []*loader{f.instance(), f.instance(), f.instance(noLocal)}
		for round, want := range []string{"v1", "v2"} {
			_, load := f.pausedGet(instances[0].Get, 1)
			var calls []*call[string]
			for _, l := range instances {
				for range 10 {
					calls = append(calls, f.get(l.Strict().Get, 1))
					if round == 0 { // later, a local copy may answer
						calls = append(calls, f.get(l.Get, 1))
					}
				}
			}
			load.open()
			for _, c := range calls {
				assert.Equal(f, want, c.value())
			}
			assert.Equal(f, round+1, f.db.loads(1))
			f.change(instances[0], "v2")
		}
	})
}

func TestFirstCallerCancels(t *testing.T) {
	everywhere(t, func(f *fixture) {
		var caller atomic.Value
		a := f.instance(func(c *config) {
			c.Load = func(ctx context.Context, key int) (string, error) {
				caller.Store(ctx.Value(callerKey{}))
				return f.db.load(ctx, key)
			}
		})
		first, load := f.pausedGet(a.Get, 1)
		var others []*call[string]
		for range 99 {
			others = append(others, f.get(a.Get, 1))
		}
		first.cancel()
		assert.ErrorIs(f, first.failure(), context.Canceled)
		load.open()

		for _, c := range others {
			assert.Equal(f, "v1", c.value())
		}
		assert.Equal(f, 1, f.db.loads(1))
		assert.Equal(f, f.name, caller.Load())
	})
}

func TestEachCallerLeavesAtItsDeadline(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(), f.instance()
		first, load := f.pausedGet(a.Get, 1)
		for _, l := range []*loader{a, b} {
			ctx, cancel := context.WithTimeout(f.Context(), 20*time.Millisecond)
			_, err := l.Get(ctx, 1)
			cancel()
			assert.ErrorIs(f, err, context.DeadlineExceeded)
		}
		load.open()
		assert.Equal(f, "v1", first.value())
	})
}

// eachLease runs a test on a lease by itself, and on one beside a stale value.
func eachLease(t *testing.T, test func(f *fixture)) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) { everywhere(t, test) })
	t.Run("beside", func(t *testing.T) {
		everywhere(t, func(f *fixture) {
			f.leaveStale()
			test(f)
		})
	})
}

func TestLiveLeaseIsRenewed(t *testing.T) {
	eachLease(t, func(f *fixture) {
		a, b := f.instance(), f.instance()
		_, load := f.pausedGet(a.Get, 1)
		waiter := f.get(b.Get, 1)
		time.Sleep(pastLease)
		load.open()
		assert.Equal(f, "v1", waiter.value())
		assert.Zero(f, b.Stats().Loads)
	})
}

func TestRenewalLeavesNewerLeaseAlone(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.pausedGet(f.instance().Get, 1)
		f.leaseTo(1)
		time.Sleep(pastLease / 2)
		assert.Greater(f, f.ttl(1), time.Minute)
	})
}

func TestDeadHolderIsReplaced(t *testing.T) {
	eachLease(t, func(f *fixture) {
		a, link := f.linked()
		b := f.instance()
		f.pausedGet(a.Get, 1)
		link.Cut()
		if strings.HasSuffix(f.entry(1), "lease\n") {
			left, err := f.redis("PTTL", 1).AsInt64()
			require.NoError(f, err)
			assert.Less(f, left, pastLease.Milliseconds())
		}

		f.db.set(1, "v2")
		f.expect(b.Get, 1, "v2")
		assert.Contains(f, f.entry(1), `"v2"`)
	})
}

func TestFailedLoadFreesLeaseAndPlace(t *testing.T) {
	everywhere(t, func(f *fixture) {
		failures := []struct {
			message string
			load    func() error
		}{
			{errSource.Error(), func() error { return errSource }},
			{"boom", func() error { panic("boom") }},
			{"exited", func() error { runtime.Goexit(); return nil }},
		}
		a := f.instance(onePlace, func(c *config) {
			c.Load = func(_ context.Context, key int) (string, error) { return "", failures[key].load() }
		})
		for key, failure := range failures {
			assert.ErrorContains(f, f.get(a.Get, key).failure(), failure.message)
			assert.Empty(f, f.entry(key))
		}
		assert.ErrorIs(f, f.get(a.Get, 0).failure(), errSource)
		assert.EqualValues(f, 4, a.Stats().LoadErrors)
	})
}

func TestFailedLoadLeavesNewerLeaseAlone(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.db.fail(errSource)
		first, load := f.pausedGet(f.instance().Get, 1)
		f.leaseTo(1)
		load.open()
		assert.ErrorIs(f, first.failure(), errSource)
		assert.Contains(f, f.entry(1), "holder1")
	})
}

func TestLoadTimeoutEndsLoadThatIgnoresIt(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance(onePlace, func(c *config) { c.LoadTimeout = 20 * time.Millisecond })
		first, _ := f.pausedGet(a.Get, 1)
		assert.ErrorIs(f, first.failure(), context.DeadlineExceeded)
		assert.Empty(f, f.entry(1))
		assert.ErrorIs(f, f.get(a.Get, 1).failure(), cache.ErrOverloaded, "the source is still busy")
	})
}
