package bloom_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestFailedAddHoldsLocallyAndIsRetried(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		client, broken := f.failing(isChannel)
		b, a, added := f.built(), f.ready(f.on(client)), numbered("k", 600)
		broken.Store(true)
		err := a.Add(t.Context(), added...)
		require.ErrorIs(t, err, bloom.ErrPending)
		require.ErrorIs(t, err, errBroken)
		assert.Empty(t, denied(a, added))
		assert.EqualValues(t, 600, a.Stats().PendingAdds)

		require.NoError(t, b.Rebuild(t.Context(), keys("row")))
		f.forgets(a, "old")
		assert.Empty(t, denied(a, added), "pending keys go into a new copy")
		eventually(t, "a retry has failed", func() bool { return f.log.count("adds are pending") == 1 })

		broken.Store(false)
		f.knows(b, added...)
		eventually(t, "nothing is pending", func() bool { return a.Stats().PendingAdds == 0 })
	})
}

func TestAddOutlivesItsContext(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		a := f.built()
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, a.Add(ctx, "new"), bloom.ErrPending)
		f.knows(f.instance(), "new")
	})
}

func TestTooManyPendingAddsGiveTheFilterUp(t *testing.T) {
	// Not parallel: it would starve miniredis, and with it the leases of other tests.
	f := newFleet(t, redistest.Start(t, redistest.Single))
	f.cfg.FalsePositiveRate = 0.5 // few bits to set
	client, broken := f.failing(isChannel)
	b, a := f.built(), f.ready(f.on(client))
	broken.Store(true)
	many := make([]string, 100_000)
	for range bloom.MaxPending / len(many) {
		require.ErrorIs(t, a.Add(t.Context(), many...), bloom.ErrPending)
	}
	f.ready(a)
	require.ErrorIs(t, a.Add(t.Context(), "dropped"), bloom.ErrPending)
	assert.False(t, a.Ready())

	broken.Store(false)
	eventually(t, "the other instance says maybe", func() bool { return !b.Ready() })
	assert.Empty(t, f.chunks())
	eventually(t, "nothing is pending", func() bool { return a.Stats().PendingAdds == 0 })
	require.NoError(t, b.Rebuild(t.Context(), keys("dropped")))
	f.knows(a, "dropped")
}

func TestFullRedisTakesAdds(t *testing.T) {
	t.Parallel()
	f := newFleet(t, redistest.Start(t, redistest.Single))
	a, b := f.built(), f.instance()
	f.knows(b, "old")
	f.srv.OnEach(t, "CONFIG", "SET", "maxmemory", "1")
	require.NoError(t, a.Add(t.Context(), "new"))
	assert.ErrorIs(t, a.Rebuild(t.Context(), keys()), bloom.ErrUnavailable)
	f.knows(b, "old", "new")

	// A full Redis 8 refuses SUBSCRIBE, so a newcomer may have to wait for room.
	newcomer := f.instance()
	assert.Empty(t, denied(newcomer, []string{"old", "new"}))
	f.srv.OnEach(t, "CONFIG", "SET", "maxmemory", "0")
	f.knows(newcomer, "old", "new")
}

func TestCloseDeliversPendingAdds(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		client, broken := f.failing(isChannel)
		b, a := f.built(), f.ready(f.on(client))
		broken.Store(true)
		require.ErrorIs(t, a.Add(t.Context(), "new"), bloom.ErrPending)
		eventually(t, "a retry has failed", func() bool { return f.log.count("adds are pending") == 1 })
		broken.Store(false)
		require.NoError(t, a.Close())
		f.knows(b, "new")
	})
}

func TestCloseReportsUndeliveredAdds(t *testing.T) {
	t.Parallel()
	f, sent := newFleet(t, redistest.Start(t, redistest.Mini)), newGate(t)
	f.cfg.RedisTimeout = time.Hour // longer than Close waits
	a := f.on(redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
		if mentions(cmds, isChannel) {
			sent.hold()
			return errBroken
		}
		send()
		return nil
	}))
	added := start(func() error { return a.Add(t.Context(), "unanswered") })
	<-sent.reached
	require.ErrorIs(t, a.Add(t.Context(), "failed"), bloom.ErrPending)

	err := a.Close()
	assert.ErrorIs(t, err, bloom.ErrPending)
	assert.ErrorContains(t, err, "2 keys undelivered")
	sent.open()
	assert.ErrorIs(t, <-added, bloom.ErrPending)
}
