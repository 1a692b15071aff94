package cache_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestPendingKeyIsDistrustedAndRetried(t *testing.T) {
	everywhere(t, func(f *fixture) {
		client, allow := f.refusing("drop ")
		a, b := f.instanceOn(client), f.instance()
		f.db.fill(2, "v")
		f.expect(a.Get, 1, "v1")
		f.expect(b.Get, 1, "v1")
		f.db.set(1, "v2")
		require.ErrorIs(f, a.Invalidate(f.Context(), 1), cache.ErrPending)

		f.expect(a.Get, 1, "v2")
		f.expect(a.Strict().Get, 1, "v2")
		assert.Contains(f, f.entry(1), `"v1"`)
		assert.EqualValues(f, 1, a.Stats().PendingInvalidations)
		f.awaitRedisHit(a, 2)

		allow()
		f.awaitDelivery(a)
		f.awaitValue(b, 1, "v2")
		f.awaitRedisHit(a, 1)
	})
}

func TestPendingInvalidationBeatsOlderLoad(t *testing.T) {
	everywhere(t, func(f *fixture) {
		client, _ := f.refusing("drop ")
		a := f.instanceOn(client)
		first, load := f.pausedGet(a.Get, 1)
		f.db.set(1, "v2")
		require.ErrorIs(f, a.Invalidate(f.Context(), 1), cache.ErrPending)
		load.open()
		first.value()

		assert.NotContains(f, f.entry(1), `"v1"`)
		f.expect(a.Get, 1, "v2")
	})
}

func TestRetryDoesNotSettleLaterInvalidation(t *testing.T) {
	everywhere(t, func(f *fixture) {
		b := f.instance()
		require.NoError(f, b.Invalidate(f.Context(), 1)) // Redis now knows the script
		client, retry := f.delayReply(f.client)
		a := f.instanceOn(client)
		require.ErrorIs(f, a.Invalidate(hungUp(f), 1), cache.ErrPending)
		retry.await()
		f.expect(b.Get, 1, "v1")
		f.db.set(1, "v2")
		require.ErrorIs(f, a.Invalidate(hungUp(f), 1), cache.ErrPending)
		retry.open()

		f.awaitDelivery(a)
		f.expect(b.Strict().Get, 1, "v2")
	})
}

func hungUp(f *fixture) context.Context {
	ctx, cancel := context.WithCancel(f.Context())
	cancel()
	return ctx
}

func TestInvalidationsTakeEffectAfterHangUp(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(), f.instance()
		f.expect(a.Get, 1, "v1")
		f.expect(b.Get, 1, "v1")
		for value, change := range map[string]func() error{
			"invalidated": func() error { return a.Invalidate(hungUp(f), 1) },
			"cleared":     func() error { return a.Clear(hungUp(f)) },
			"written":     func() error { return a.Write(hungUp(f), 1, f.commit("written")) },
		} {
			f.db.set(1, value)
			if err := change(); err != nil {
				assert.ErrorIs(f, err, cache.ErrPending)
				assert.ErrorIs(f, err, context.Canceled)
			}
			f.expect(a.Get, 1, value)
			f.awaitValue(b, 1, value)
			f.awaitDelivery(a)
		}
	})
}

func TestLostReplyToInvalidate(t *testing.T) {
	everywhere(t, func(f *fixture) {
		var lost atomic.Bool
		a := f.instanceOn(redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
			send()
			if mentions(cmds, "drop ") && !lost.Swap(true) {
				return errSource
			}
			return nil
		}))
		f.expect(a.Get, 1, "v1")
		f.db.set(1, "v2")
		assert.ErrorIs(f, a.Invalidate(f.Context(), 1), cache.ErrPending)
		f.expect(a.Get, 1, "v2")
		f.awaitDelivery(a)
	})
}

// It runs alone, since its flood would starve the miniredis of other tests.
func TestTooManyPendingKeysBecomeOneClear(t *testing.T) {
	f := newFixture(t, redistest.Start(t, redistest.Mini))
	a, link := f.linked()
	b := f.instance()
	f.expect(b.Get, 1, "v1")
	link.Cut()
	f.db.set(1, "v2")
	require.ErrorIs(f, a.Invalidate(f.Context(), 1), cache.ErrPending)
	others := make([]int, 100_000)
	for i := range others {
		others[i] = i + 2
	}
	require.ErrorIs(f, a.Invalidate(hungUp(f), others...), cache.ErrPending)
	assert.True(f, a.Stats().PendingClear)
	assert.Zero(f, a.Stats().PendingInvalidations)

	link.Restore()
	f.awaitDelivery(a)
	f.awaitValue(b, 1, "v2")
}

func TestPendingClearDistrustsEveryKey(t *testing.T) {
	everywhere(t, func(f *fixture) {
		client, allow := f.refusing("clear ")
		a, b := f.instanceOn(client), f.instance()
		f.expect(a.Get, 1, "v1")
		f.expect(b.Get, 1, "v1")
		f.db.set(1, "v2")
		require.ErrorIs(f, a.Clear(f.Context()), cache.ErrPending)
		f.expect(a.Get, 1, "v2")
		assert.Contains(f, f.entry(1), `"v1"`)

		allow()
		f.awaitDelivery(a)
		f.awaitValue(b, 1, "v2")
	})
}
