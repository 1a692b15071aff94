package cache_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// stranger returns an Invalidator whose news reaches the other instances only through Redis.
func (f *fixture) stranger(client rueidis.Client) *cache.Invalidator {
	v := cache.NewStranger(client, f.name)
	f.Cleanup(func() { _ = v.Close() })
	f.await("the subscription", func() bool { return v.Stats().Subscribed })
	return v
}

// An end gives row 1 a new value, and invalidates what a reader has made of it without naming that reader's key.
type end struct {
	reader func(f *fixture, client rueidis.Client, options ...option) *loader
	change func(ctx context.Context, v *cache.Invalidator) error
	wrap   func(value string) string
}

var ends = map[string]end{
	"tag": {
		func(f *fixture, client rueidis.Client, options ...option) *loader {
			return f.instanceOn(client, append(options, tagged)...)
		},
		func(ctx context.Context, v *cache.Invalidator) error { return v.InvalidateTags(ctx, "row 1") },
		func(value string) string { return value },
	},
	"dependency": {
		func(f *fixture, client rueidis.Client, options ...option) *loader {
			return f.instanceOn(client, append(options, on(f.instanceOn(client, impatientLike(options))))...)
		},
		func(ctx context.Context, v *cache.Invalidator) error { return v.Invalidate(ctx, "1") },
		func(value string) string { return "[" + value + "]" },
	},
}

// impatientLike takes over the RedisTimeout that the options set.
func impatientLike(options []option) option {
	return func(c *config) {
		other := *c
		for _, apply := range options {
			apply(&other)
		}
		c.RedisTimeout = other.RedisTimeout
	}
}

func eachEnd(t *testing.T, test func(f *fixture, e end)) {
	t.Parallel()
	for name, e := range ends {
		t.Run(name, func(t *testing.T) { everywhere(t, func(f *fixture) { test(f, e) }) })
	}
}

func (e end) by(f *fixture, v *cache.Invalidator, value string) {
	f.Helper()
	f.db.set(1, value)
	require.NoError(f, e.change(f.Context(), v))
}

func TestTagOrDependencyReachesOtherInstances(t *testing.T) {
	eachEnd(t, func(f *fixture, e end) {
		hearing, lagging := e.reader(f, f.client, lastingCopies), e.reader(f, f.lagging(), noLocal)
		f.awaitLocalHit(hearing, e.wrap("v1"))
		f.expect(lagging.Get, 1, e.wrap("v1"))
		e.by(f, f.stranger(f.client), "v2")
		f.expect(lagging.Strict().Get, 1, e.wrap("v2"))
		f.awaitValue(hearing, 1, e.wrap("v2"))
	})
}

func TestStrictAsksTheLogs(t *testing.T) {
	eachEnd(t, func(f *fixture, e end) {
		l, v := e.reader(f, f.lagging(), noLocal), f.stranger(f.lagging())
		f.expect(l.Get, 1, e.wrap("v1"))
		e.by(f, v, "v2")
		f.expect(l.Get, 1, e.wrap("v1")) // it has not heard
		f.expect(l.Strict().Get, 1, e.wrap("v2"))
	})
}

func TestTagOrDependencyBeatsALoadUnderWay(t *testing.T) {
	eachEnd(t, func(f *fixture, e end) {
		l := e.reader(f, f.lagging(), lastingCopies)
		older, load := f.pausedGet(l.Strict().Get, 1)
		e.by(f, f.stranger(f.lagging()), "v2")
		later := f.get(l.Strict().Get, 1)
		load.open()
		assert.Equal(f, e.wrap("v1"), older.value())
		assert.Equal(f, e.wrap("v2"), later.value())
		f.expect(l.Get, 1, e.wrap("v2"))
	})
}

func TestLoadUnderWayIsKeptNowhereAfterItsTagOrDependency(t *testing.T) {
	eachEnd(t, func(f *fixture, e end) {
		l := e.reader(f, f.lagging(), lastingCopies)
		older, load := f.pausedGet(l.Get, 1)
		e.by(f, f.stranger(f.lagging()), "v2")
		load.open()
		assert.Equal(f, e.wrap("v1"), older.value())
		f.expect(l.Get, 1, e.wrap("v2"))
	})
}

func TestValueIsNotServedStaleAfterItsTagOrDependency(t *testing.T) {
	eachEnd(t, func(f *fixture, e end) {
		var failing atomic.Pointer[gate]
		l := e.reader(f, f.lagging(), staleIfError, noLocal, func(c *config) {
			c.TTLFor = func(int, string) time.Duration {
				if g := failing.Load(); g != nil {
					g.pass()
					panic("the load fails here, whatever it has read")
				}
				return time.Millisecond
			}
		})
		f.expect(l.Get, 1, e.wrap("v1"))
		f.await("the entry to be stale", func() bool { return f.inspect(l, 1).TTL < 0 })
		load := newGate(f.T)
		failing.Store(load)
		read := f.get(l.Get, 1)
		load.await()
		e.by(f, f.stranger(f.client), "v2")
		load.open()
		assert.Error(f, read.failure())
	})
}

func TestPendingTagOrDependencyIsObeyedAndDelivered(t *testing.T) {
	eachEnd(t, func(f *fixture, e end) {
		client, link := f.srv.Link(f)
		l := e.reader(f, client, impatient, lastingCopies)
		v, err := cache.NewInvalidator(client, cache.InvalidatorConfig{Name: f.name})
		require.NoError(f, err)
		f.Cleanup(func() { link.Restore(); _ = v.Close() })
		f.awaitLocalHit(l, e.wrap("v1"))

		link.Cut()
		f.awaitSubscribed(l, false)
		for _, value := range []string{"v2", "v3"} {
			f.db.set(1, value)
			require.ErrorIs(f, e.change(f.Context(), v), cache.ErrPending)
			f.expect(l.Get, 1, e.wrap(value))
			f.awaitLocalHit(l, e.wrap(value)) // memory still shields the source
		}
		link.Restore()
		f.await("the delivery", func() bool { return v.Stats().PendingInvalidations == 0 })
		f.expect(e.reader(f, f.client).Strict().Get, 1, e.wrap("v3"))
	})
}

func TestTagOrDependencyIsInvalidatedAgain(t *testing.T) {
	eachEnd(t, func(f *fixture, e end) {
		l := e.reader(f, f.client, lastingCopies)
		var holding atomic.Pointer[gate]
		client := redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
			if mentions(cmds, f.id(1)) || mentions(cmds, "record") {
				if g := holding.Swap(nil); g != nil {
					g.pass()
				}
			}
			send()
			return nil
		})
		v, err := cache.NewInvalidator(client, cache.InvalidatorConfig{Name: f.name, RedisTimeout: patience, InvalidateAgain: time.Second})
		require.NoError(f, err)
		e.by(f, v, "v1")
		repeat := newGate(f.T)
		holding.Store(repeat)
		f.expect(l.Get, 1, e.wrap("v1"))
		f.db.set(1, "v2") // the database's replica catches up
		repeat.await()
		repeat.open()
		require.NoError(f, v.Close())
		f.expect(l.Get, 1, e.wrap("v2"))
	})
}

func TestLostTagOrDependencyStaysInvalidatedAndSparesOtherEntries(t *testing.T) {
	t.Parallel()
	for name, e := range ends {
		t.Run(name, func(t *testing.T) {
			f, scene := newScene(t, redistest.CutOffReplica)
			first := e.reader(f, f.client)
			f.expect(first.Get, 1, e.wrap("v1"))
			f.store(2, "cached")
			witness := f.stranger(scene.Client(t))
			scene.Mark(t)
			f.db.set(2, "loaded")
			e.by(f, witness, "v2")
			scene.Strike(t)

			f.expect(e.reader(f, scene.Client(t)).Strict().Get, 1, e.wrap("v2"))
			f.expect(f.instanceOn(scene.Client(t)).Get, 2, "cached")
			f.await("the loss", func() bool { return witness.Stats().LostWrites == 1 })
		})
	}
}
