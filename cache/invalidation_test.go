package cache_test

import (
	"context"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// eachChange runs a test with each of the three ways to replace row 1 by "v2".
func eachChange(t *testing.T, test func(f *fixture, change func(*loader))) {
	t.Parallel()
	for name, change := range map[string]func(*fixture, *loader){
		"Invalidate": func(f *fixture, l *loader) { f.change(l, "v2") },
		"Write":      func(f *fixture, l *loader) { require.NoError(f, l.Write(f.Context(), 1, f.commit("v2"))) },
		"Clear": func(f *fixture, l *loader) {
			f.db.set(1, "v2")
			require.NoError(f, l.Clear(f.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(f *fixture) { test(f, func(l *loader) { change(f, l) }) })
		})
	}
}

func TestChangeBeatsOlderLoadOnSameInstance(t *testing.T) {
	eachChange(t, func(f *fixture, change func(*loader)) {
		a := f.instance()
		first, load := f.pausedGet(a.Get, 1)
		change(a)
		f.expect(a.Get, 1, "v2") // without waiting for the old load
		load.open()

		assert.Equal(f, "v1", first.value(), "its load began after it arrived")
		assert.EqualValues(f, 1, a.Stats().RefusedFills)
		f.expect(a.Get, 1, "v2")
		f.expect(f.instance().Get, 1, "v2")
	})
}

func TestChangeBeatsOlderLoadOnInstanceThatHasNotHeard(t *testing.T) {
	eachChange(t, func(f *fixture, change func(*loader)) {
		a, b := f.instanceOn(f.lagging()), f.instance()
		_, load := f.pausedGet(a.Get, 1)
		change(b)
		second := f.get(a.Get, 1)
		load.open()

		assert.Equal(f, "v2", second.value())
		f.expect(a.Get, 1, "v2")
		f.expect(b.Get, 1, "v2")
	})
}

func TestLateJoinerLeavesInvalidatedLoad(t *testing.T) {
	eachChange(t, func(f *fixture, change func(*loader)) {
		a, b := f.instance(), f.instance()
		f.pausedGet(a.Get, 1)
		joiner := f.get(a.Get, 1)
		change(b)
		assert.Equal(f, "v2", joiner.value())
	})
}

func TestRefusedFillIsStoredNowhere(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instanceOn(f.lagging())
		first, load := f.pausedGet(a.Get, 1)
		f.change(f.instance(), "v2")
		load.open()
		first.value()

		assert.Empty(f, f.entry(1))
		assert.Zero(f, a.Stats().LocalEntries)
		f.expect(a.Get, 1, "v2")
	})
}

func TestOldLoadCannotFillUnderNewerLease(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(), f.instance()
		first, oldLoad := f.pausedGet(a.Get, 1)
		f.change(b, "v2")
		second, newLoad := f.pausedGet(b.Get, 1)
		oldLoad.open()
		first.value()

		third := f.get(a.Get, 1)
		newLoad.open()
		assert.Equal(f, "v2", second.value())
		assert.Equal(f, "v2", third.value())
		assert.Equal(f, 2, f.db.loads(1))
	})
}

func TestCreatedRowBeatsOlderNotFound(t *testing.T) {
	eachChange(t, func(f *fixture, change func(*loader)) {
		f.db.remove(1)
		a, b := f.instanceOn(f.lagging()), f.instance()
		first, load := f.pausedGet(a.Get, 1)
		change(b)
		load.open()

		assert.ErrorIs(f, first.failure(), cache.ErrNotFound)
		f.expect(a.Get, 1, "v2")
		f.expect(b.Get, 1, "v2")
	})
}

func TestChangeReachesEveryLocalLevel(t *testing.T) {
	eachChange(t, func(f *fixture, change func(*loader)) {
		a, b := f.instanceOn(f.lagging()), f.instance(func(c *config) { c.LocalTTL = 10 * patience })
		f.expect(a.Get, 1, "v1")
		f.expect(b.Get, 1, "v1")
		f.evict(1) // so that Clear's scan cannot find it
		change(a)

		f.expect(a.Get, 1, "v2")
		f.awaitValue(b, 1, "v2")
	})
}

func TestOvertakenReadIsNotKept(t *testing.T) {
	eachChange(t, func(f *fixture, change func(*loader)) {
		f.expect(f.instance().Get, 1, "v1")
		client, reply := f.delayReply(f.client)
		a := f.instanceOn(client)
		first := f.get(a.Get, 1)
		reply.await()
		change(a)
		second := f.get(a.Get, 1)
		reply.open()

		assert.Equal(f, "v1", first.value())
		assert.Equal(f, "v2", second.value())
		f.expect(a.Get, 1, "v2")
	})
}

func TestReadDuringInvalidateIsNotKept(t *testing.T) {
	everywhere(t, func(f *fixture) {
		request := newGate(f.T)
		pass := sync.OnceFunc(request.pass)
		a := f.instanceOn(redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
			if mentions(cmds, "drop ") {
				pass()
			}
			send()
			return nil
		}))
		f.expect(f.instance().Get, 1, "v1")
		f.db.set(1, "v2")
		invalidation := begin(f, func(ctx context.Context) (bool, error) { return true, a.Invalidate(ctx, 1) })
		request.await()
		f.expect(a.Get, 1, "v1")
		request.open()

		invalidation.value()
		f.expect(a.Get, 1, "v2")
	})
}

func TestRoundsOfCommitInvalidateGet(t *testing.T) {
	everywhere(t, func(f *fixture) {
		rounds := 300 // miniredis starts an interpreter for each script
		if f.srv.Kind() == redistest.Single {
			rounds = 10_000
		}
		a := f.instance()
		var rivals sync.WaitGroup
		defer rivals.Wait()
		for round := range rounds {
			want := strconv.Itoa(round)
			f.change(a, want)
			if round%4 == 0 {
				rivals.Go(func() { _, _ = a.Strict().Get(f.Context(), 1) })
			}
			got, err := a.Get(f.Context(), 1)
			require.NoError(f, err)
			require.Equal(f, want, got)
		}
	})
}

func TestClearKeepsToItsName(t *testing.T) {
	everywhere(t, func(f *fixture) {
		keys, _ := f.db.fill(40, "old")
		a := f.instance(f.batched)
		neighbour := f.instance(func(c *config) { c.Name += "x" })
		f.getMany(a, keys...).value()
		f.expect(neighbour.Get, 1, "old1")

		_, rows := f.db.fill(40, "new")
		require.NoError(f, a.Clear(f.Context()))
		assert.True(f, f.inRedis(neighbour, 1))
		assert.Equal(f, rows, f.getMany(a, keys...).value())
	})
}

func TestSchemasShareInvalidationsAndNoEntries(t *testing.T) {
	everywhere(t, func(f *fixture) {
		old := f.instance()
		next := f.instance(func(c *config) {
			c.Schema = 1
			c.Load = func(ctx context.Context, key int) (string, error) {
				value, err := f.db.load(ctx, key)
				return "reshaped " + value, err
			}
		})
		f.expect(old.Get, 1, "v1")
		f.expect(next.Get, 1, "reshaped v1")
		f.expect(old.Strict().Get, 1, "v1")

		for value, by := range map[string]*loader{"v2": old, "v3": next} {
			f.change(by, value)
			f.awaitValue(old, 1, value)
			f.awaitValue(next, 1, "reshaped "+value)
		}
	})
}
