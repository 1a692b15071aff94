package lock_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/lock"
)

func TestNestingNeedsTheSameKeyAndLocker(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		outer := acquire(t, l)
		refused(t.Context(), t, l)
		refused(outer.Context(), t, s.locker())

		between, err := l.Acquire(context.WithValue(outer.Context(), label{}, "inner"), "another")
		require.NoError(t, err)
		nested := acquireWith(between.Context(), t, l)
		assert.Equal(t, outer.Token(), nested.Token())
		assert.Equal(t, "inner", nested.Context().Value(label{}))
		assert.EqualValues(t, 2, l.Stats().Acquired)

		require.NoError(t, nested.Release(t.Context()))
		require.NoError(t, nested.Release(t.Context()))
		assert.Error(t, nested.Context().Err())
		assert.NoError(t, outer.Context().Err())
		assert.True(t, s.taken())
	})
}

func TestNestedLocksTakeTurns(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		shared := acquire(t, l).Context()
		first := acquireWith(shared, t, l)
		refused(shared, t, l)
		hasty, cancel := context.WithTimeout(shared, time.Millisecond)
		defer cancel()
		assert.ErrorIs(t, receive(t, begin(hasty, l)).err, context.DeadlineExceeded)
		require.NoError(t, first.Release(t.Context()))

		var inside atomic.Int64
		inParallel(500, func(int) {
			assert.NoError(t, l.Do(shared, key, func(ctx context.Context) error {
				defer inside.Add(-1)
				assert.EqualValues(t, 1, inside.Add(1))
				return l.Do(ctx, key, func(ctx context.Context) error { return ctx.Err() })
			}))
		})
	})
}

func TestTheOuterReleaseEndsAllThatNest(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		outer := acquire(t, l)
		middle := acquireWith(outer.Context(), t, l)
		inner := acquireWith(middle.Context(), t, l)
		waiter := begin(outer.Context(), l)

		require.NoError(t, outer.Release(t.Context()))
		assert.Error(t, middle.Context().Err())
		assert.Error(t, inner.Context().Err())
		assert.ErrorIs(t, receive(t, waiter).err, context.Canceled)
		assert.ErrorIs(t, inner.Release(t.Context()), lock.ErrNotHeld)
		assert.ErrorIs(t, middle.Release(t.Context()), lock.ErrNotHeld)
		assert.False(t, s.taken())
	})
}

func TestAnEndedLockNeverNests(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		outer := acquire(t, l)
		nested := acquireWith(outer.Context(), t, l)
		require.NoError(t, nested.Release(t.Context()))
		detached := context.WithoutCancel(nested.Context())
		again := acquireWith(detached, t, l)
		assert.NoError(t, again.Context().Err())
		refused(outer.Context(), t, l) // it has the outer Lock's turn

		require.NoError(t, outer.Release(t.Context()))
		rival := acquire(t, l)
		refused(detached, t, l)
		assert.ErrorIs(t, receive(t, begin(outer.Context(), l)).err, context.Canceled)
		require.NoError(t, rival.Release(t.Context()))
		assert.Greater(t, acquireWith(detached, t, l).Token(), rival.Token())
	})
}
