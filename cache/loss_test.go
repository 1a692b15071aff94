package cache_test

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func defaults(c *config) { c.RedisTimeout, c.LoadTimeout = 0, 0 }

func newScene(t *testing.T, fault redistest.Fault) (*fixture, *redistest.Scene) {
	t.Parallel()
	scene := redistest.StartScene(t, redistest.OneAddress, fault)
	return &fixture{T: t, srv: scene.Server, client: scene.Client(t), name: redistest.Name(t), db: newTable(t)}, scene
}

// settled lets a change that was too slow for the default timeout finish.
func (f *fixture) settled(l *loader, err error) {
	f.Helper()
	if err != nil {
		require.ErrorIs(f, err, cache.ErrPending)
		f.awaitDelivery(l)
	}
}

// store has Redis hold the key's row.
func (f *fixture) store(key int, value string) {
	f.Helper()
	f.db.set(key, value)
	l := f.instance()
	f.expect(l.Get, key, value)
	require.NoError(f, l.Close())
}

func TestALostChangeStaysDone(t *testing.T) {
	t.Parallel()
	type change func(f *fixture, l *loader) error
	invalidate := func(f *fixture, l *loader) error { return l.Invalidate(f.Context(), 1) }
	for name, c := range map[string]struct {
		fault  redistest.Fault
		change change
		other  string // what a key that nobody invalidated gives afterwards
	}{
		"Invalidate": {redistest.CutOffReplica, invalidate, "cached"},
		"Write":      {redistest.CutOffReplica, func(f *fixture, l *loader) error { return l.Write(f.Context(), 1, f.commit("v2")) }, "cached"},
		"Refresh":    {redistest.CutOffReplica, func(f *fixture, l *loader) error { return l.Refresh(f.Context(), 1) }, "cached"},
		"Clear":      {redistest.CutOffReplica, func(f *fixture, l *loader) error { return l.Clear(f.Context()) }, "loaded"},
		"prefix":     {redistest.CutOffReplica, func(f *fixture, l *loader) error { return l.InvalidatePrefix(f.Context(), "1") }, "loaded"},
		"snapshot":   {redistest.OldSnapshot, invalidate, "loaded"},
		"snapshot, and no witness": {redistest.OldSnapshot, func(f *fixture, l *loader) error {
			f.settled(l, invalidate(f, l))
			return l.Close()
		}, "loaded"},
	} {
		t.Run(name, func(t *testing.T) {
			f, scene := newScene(t, c.fault)
			f.store(1, "v1")
			f.store(2, "cached")
			witness := f.instanceOn(scene.Client(t), defaults)
			f.expect(witness.Get, 1, "v1")
			scene.Mark(t)
			f.db.set(1, "v2")
			f.db.set(2, "loaded")
			f.settled(witness, c.change(f, witness))
			scene.Strike(t)

			newcomer := f.start(scene.Client(t), defaults)
			f.settled(newcomer, newcomer.Invalidate(t.Context(), 3))
			f.expect(newcomer.Strict().Get, 1, "v2")
			f.expect(newcomer.Get, 1, "v2")
			f.expect(f.instanceOn(scene.Client(t)).Get, 2, c.other)
			if name != "snapshot, and no witness" {
				assert.EqualValues(t, 1, witness.Stats().LostWrites)
			}
		})
	}
}

func TestAFailoverThatLostNothingCostsNoLoad(t *testing.T) {
	f, scene := newScene(t, redistest.CleanFailover)
	f.store(1, "v1")
	l := f.instanceOn(scene.Client(t)) // a timeout on a busy machine would cost a load too
	f.settled(l, l.Invalidate(t.Context(), 2))
	scene.Strike(t)

	f.await("the roll call", func() bool { return l.Stats().RollCalls > 0 })
	f.expect(l.Get, 1, "v1")
	f.expect(l.Strict().Get, 1, "v1")
	assert.Zero(t, l.Stats().Loads)
	assert.Zero(t, l.Stats().LostWrites)
}

// A roll call outlasts the default RedisTimeout, on the log's primary or on the entry's.
func TestAReadThatARollCallHeldUpIsSentAgain(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.store(1, "v1")
		for _, key := range []string{"}:log", f.id(1)} {
			var heldUp atomic.Bool
			l := f.instanceOn(redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
				if mentions(cmds, key) && !heldUp.Swap(true) {
					return roll.ErrCalling
				}
				send()
				return nil
			}))
			f.expect(l.Get, 1, "v1")
			assert.True(f, heldUp.Load(), key)
			assert.Zero(f, l.Stats().Loads, key)
		}
	})
}

func TestALeaseThatComesBackFillsNothing(t *testing.T) {
	f, scene := newScene(t, redistest.CutOffReplica)
	reader, writer := f.instanceOn(scene.Client(t)), f.instanceOn(scene.Client(t), defaults)
	older, load := f.pausedGet(reader.Get, 1)
	require.NoError(t, f.redis("PEXPIRE", 1, "60000").Error())
	scene.Mark(t)
	f.db.set(1, "v2")
	f.settled(writer, writer.Invalidate(t.Context(), 1))
	scene.Strike(t)

	load.open()
	older.value()
	f.expect(f.instanceOn(scene.Client(t)).Strict().Get, 1, "v2")
}

func TestAStalledReplicaStopsNoFill(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(context.Context, *loader) error{
		"Invalidate": func(ctx context.Context, l *loader) error { return l.Invalidate(ctx, 1) },
		"Clear":      func(ctx context.Context, l *loader) error { return l.Clear(ctx) },
		"prefix":     func(ctx context.Context, l *loader) error { return l.InvalidatePrefix(ctx, "1") },
	} {
		t.Run(name, func(t *testing.T) {
			f, scene := newScene(t, redistest.LaggingReplica)
			l := f.instance(noLocal, func(c *config) { c.RedisTimeout = patience / 10 })
			f.expect(l.Get, 1, "v1")
			scene.Mark(t)
			f.db.set(1, "v2")
			require.ErrorIs(t, change(t.Context(), l), cache.ErrPending)

			f.expect(l.Get, 1, "v2")
			f.await("a retry", func() bool { return l.Stats().ReplicaTimeouts >= 2 })
			f.expect(l.Get, 1, "v2")
			assert.EqualValues(t, 2, l.Stats().Loads)

			scene.Strike(t)
			f.awaitDelivery(l)
			f.expect(l.Strict().Get, 1, "v2")
		})
	}
}

func TestATailThatIsTooShortClears(t *testing.T) {
	f, scene := newScene(t, redistest.CutOffReplica)
	f.store(1, "v1")
	f.store(2, "cached")
	witness := f.instanceOn(scene.Client(t), func(c *config) {
		c.Key = func(key int) string { return strings.Repeat("0", min(key-1, 1000)) + strconv.Itoa(key) }
	})
	scene.Mark(t)
	f.db.set(1, "v2")
	f.db.set(2, "loaded")
	require.NoError(t, witness.Invalidate(t.Context(), 1))
	require.NoError(t, witness.Invalidate(t.Context(), inputRange(10_000)[1000:]...)) // 9 MB of keys
	scene.Strike(t)

	newcomer := f.instanceOn(scene.Client(t))
	f.expect(newcomer.Strict().Get, 1, "v2")
	f.expect(newcomer.Strict().Get, 2, "loaded")
}

func TestSetTTLWithAStalledReplicaInvalidates(t *testing.T) {
	f, scene := newScene(t, redistest.LaggingReplica)
	f.store(1, "v1")
	l := f.instance(func(c *config) { c.RedisTimeout = patience / 10 })
	scene.Mark(t)
	f.db.set(1, "v2")
	require.ErrorIs(t, errorOf(l.SetTTL(t.Context(), 1, time.Hour)), cache.ErrPending)

	scene.Strike(t)
	f.awaitDelivery(l)
	f.expect(f.instanceOn(scene.Client(t)).Strict().Get, 1, "v2")
}
