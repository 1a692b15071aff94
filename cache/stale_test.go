package cache_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestStaleValueIsServedDuringOneRefresh(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveStale()
		f.db.set(1, "v2")
		a, b := f.instance(revalidate), f.instance(revalidate)
		first, refresh := f.pausedGet(a.Get, 1)
		assert.Equal(f, "v1", first.value())
		for range 3 {
			f.expect(a.Get, 1, "v1")
			f.expect(b.Get, 1, "v1")
		}
		assert.EqualValues(f, 4, a.Stats().StaleHits)
		assert.Zero(f, a.Stats().LocalEntries)

		refresh.open()
		f.awaitValue(a, 1, "v2")
		f.expect(b.Get, 1, "v2")
		assert.Equal(f, 2, f.db.loads(1))
	})
}

func TestRefreshOutlivesItsCaller(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveStale()
		f.db.set(1, "v2")
		var caller atomic.Value
		a := f.instance(revalidate, func(c *config) {
			c.Load = func(ctx context.Context, key int) (string, error) {
				caller.Store(ctx.Value(callerKey{}))
				return f.db.load(ctx, key)
			}
		})
		refresh := f.db.pause()
		f.get(a.Get, 1).cancel()
		refresh.await()
		refresh.open()

		f.await("the refresh", func() bool { return strings.Contains(f.entry(1), `"v2"`) })
		assert.Equal(f, f.name, caller.Load())
	})
}

func TestChangeDiscardsOlderRefresh(t *testing.T) {
	eachChange(t, func(f *fixture, change func(*loader)) {
		f.leaveStale()
		a := f.instanceOn(f.lagging(), revalidate)
		_, refresh := f.pausedGet(a.Get, 1)
		change(f.instance())
		refresh.open()

		f.await("the refusal", func() bool { return a.Stats().RefusedFills == 1 })
		f.expect(a.Get, 1, "v2")
	})
}

func TestOvertakenStaleReadIsNotShared(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveStale()
		client, reply := f.delayReply(f.lagging())
		a := f.instanceOn(client, revalidate)
		f.get(a.Get, 1)
		reply.await()
		f.change(f.instance(), "v2")
		second := f.get(a.Get, 1)
		reply.open()
		assert.Equal(f, "v2", second.value())
	})
}

func TestRefreshNoticesDeletedRow(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveStale()
		f.db.remove(1)
		a := f.instance(revalidate)
		f.expect(a.Get, 1, "v1")
		f.awaitValue(a, 1, "")
		assert.ErrorIs(f, f.get(a.Get, 1).failure(), cache.ErrNotFound)
	})
}

func TestStaleIfErrorServesOnlyAfterFailure(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveStale()
		a := f.instance(staleIfError)
		f.db.set(1, "v2")
		f.db.fail(errSource)
		f.expect(a.Get, 1, "v1")
		f.expect(a.Get, 1, "v1")
		assert.EqualValues(f, 2, a.Stats().LoadErrors)

		f.db.fail(nil)
		f.expect(a.Get, 1, "v2")
	})
}

func TestStaleWindowsEnd(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveStale()
		f.db.fail(errSource)
		closed := f.instance(func(c *config) { c.StaleWhileRevalidate, c.StaleIfError = time.Millisecond, time.Millisecond })
		assert.ErrorIs(f, f.get(closed.Get, 1).failure(), errSource)
		assert.ErrorIs(f, f.get(f.instance().Get, 1).failure(), errSource)
	})
}

func TestStaleWindowEndsDuringLoad(t *testing.T) {
	everywhere(t, func(f *fixture) {
		const window = 300 * time.Millisecond
		a := f.instance(func(c *config) { c.StaleIfError = window })
		f.leaveStale()
		f.db.fail(errSource)
		first, load := f.pausedGet(a.Get, 1)
		time.Sleep(window)
		load.open()
		assert.ErrorIs(f, first.failure(), errSource)
	})
}

func TestInvalidatedValueIsNotServedAfterFailure(t *testing.T) {
	eachChange(t, func(f *fixture, change func(*loader)) {
		f.leaveStale()
		a := f.instanceOn(f.lagging(), staleIfError)
		f.db.fail(errSource)
		first, load := f.pausedGet(a.Get, 1)
		change(f.instance())
		load.open()
		assert.ErrorIs(f, first.failure(), errSource)
	})
}

// A reader has seen a stale value, and waits for another's load when a Clear comes.
func TestStaleValueOfAWaiterDoesNotOutliveAClear(t *testing.T) {
	for name, readable := range map[string]bool{"the log is read": true, "the log cannot be read": false} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(f *fixture) {
				f.leaveStale()
				var refuse atomic.Bool
				refusal := f.redis("INCRBY", 0, "no number").Error()
				waiter := f.instanceOn(redistest.Tap(f.srv.Client(f), func(_ context.Context, cmds [][]string, send func()) error {
					if refuse.Load() && mentions(cmds, "}:log") && !mentions(cmds, f.id(1)) {
						return refusal
					}
					send()
					return nil
				}), staleIfError)
				holder := f.instance(staleIfError)
				f.db.fail(errSource)
				f.pausedGet(holder.Get, 1)
				first := f.get(waiter.Get, 1)
				f.awaitWaiter()
				f.awaitRoll()

				load := f.db.pause()
				refuse.Store(!readable)
				require.NoError(f, holder.Clear(f.Context()))
				load.await()
				refuse.Store(false)
				later := f.get(waiter.Get, 1)
				load.open()
				assert.ErrorIs(f, first.failure(), errSource)
				assert.ErrorIs(f, later.failure(), errSource)
			})
		})
	}
}

func TestStaleValueIsNotServedBehindPendingInvalidation(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveStale()
		client, _ := f.refusing("drop ")
		a := f.instanceOn(client, staleIfError)
		f.db.fail(errSource)
		first, load := f.pausedGet(a.Get, 1)
		require.ErrorIs(f, a.Invalidate(f.Context(), 1), cache.ErrPending)
		load.open()
		assert.ErrorIs(f, first.failure(), errSource)
		assert.ErrorIs(f, f.get(a.Get, 1).failure(), errSource)
	})
}

func TestStaleValueNeedsRedisToConfirm(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveStale()
		a, link := f.linked(staleIfError)
		f.db.fail(errSource)
		first, load := f.pausedGet(a.Get, 1)
		link.Cut()
		load.open()
		assert.ErrorIs(f, first.failure(), errSource)
	})
}

func TestOverloadServesStaleValue(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveStale()
		a := f.instance(staleIfError, onePlace)
		f.pausedGet(a.Get, 2)
		f.expect(a.Get, 1, "v1")
		assert.EqualValues(f, 1, a.Stats().Overloads)
	})
}
