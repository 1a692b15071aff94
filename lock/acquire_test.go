package lock_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/lock"
)

func TestOneHolderAtATimeWithRisingTokens(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		lockers := []*lock.Locker{s.locker(), s.locker(), s.locker()}
		var r referee
		var workers sync.WaitGroup
		for worker := range 9 {
			workers.Go(func() {
				for round := range 12 {
					l := lockers[worker%len(lockers)]
					// Some give up at about the moment of their hand-off.
					hasty, cancel := context.WithTimeout(t.Context(), time.Duration(round*worker)*100*time.Microsecond)
					held, err := l.Acquire(hasty, key)
					cancel()
					if err != nil {
						assert.ErrorIs(t, err, context.DeadlineExceeded)
						held, err = l.Acquire(t.Context(), key)
					}
					if !assert.NoError(t, err) {
						return
					}
					r.admit(t, held)
					assert.True(t, s.taken())
					assert.NoError(t, held.Release(t.Context()))
				}
			})
		}
		workers.Wait()
		assert.EqualValues(t, 9*12, r.turns.Load())
		eventually(t, func() bool { return !s.taken() && s.queued() == 0 })
	})
}

func TestTokenFollowsTheLastOneOrTheClock(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		next := func() int64 {
			held := acquire(t, l)
			require.NoError(t, held.Release(t.Context()))
			return held.Token()
		}
		began := time.Now().UnixMicro()
		first := next()
		assert.GreaterOrEqual(t, first, began)
		require.NoError(t, s.do("DEL", s.redisKey(":token")).Error())
		assert.Greater(t, next(), first, "after the counter has expired")

		const ahead = 4_000_000_000_000_123 // as after the clock was set back
		require.NoError(t, s.do("SET", s.redisKey(":token"), strconv.Itoa(ahead)).Error())
		assert.EqualValues(t, ahead+1, next())
		assert.EqualValues(t, ahead+2, next())
	})
}

func TestReleaseWorksWithAnEndedContextAndTwice(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		first := acquire(t, l)
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		require.NoError(t, first.Release(ended))
		assert.Equal(t, context.Canceled, context.Cause(first.Context()))
		assert.False(t, s.taken())

		_, err := l.Acquire(ended, key)
		assert.ErrorIs(t, err, context.Canceled)
		second, err := l.TryAcquire(t.Context(), key)
		require.NoError(t, err)
		assert.NoError(t, first.Release(t.Context()))
		refused(t.Context(), t, l)
		assert.NoError(t, second.Context().Err())
		assert.Equal(t, lock.Stats{Acquired: 2, Refused: 1, Held: 1}, l.Stats())
	})
}

func TestReleaseLeavesAnotherHoldersLockAlone(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		evicted := acquire(t, l)
		s.evict()
		successor := acquire(t, l)
		assert.ErrorIs(t, evicted.Release(t.Context()), lock.ErrNotHeld)
		assert.ErrorIs(t, evicted.Release(t.Context()), lock.ErrNotHeld)
		assert.NoError(t, successor.Release(t.Context()))
		assert.EqualValues(t, 1, l.Stats().Lost)
	})
}

type label struct{}

func TestContextKeepsValuesButNotCancellation(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		ctx, cancel := context.WithTimeout(context.WithValue(t.Context(), label{}, "trace"), patience)
		held := acquireWith(ctx, t, l)
		cancel()
		assert.Equal(t, "trace", held.Context().Value(label{}))
		assert.NoError(t, held.Context().Err())
		assert.NoError(t, context.Cause(held.Context()))
		_, timed := held.Context().Deadline()
		assert.False(t, timed)
		assert.Equal(t, held.Token(), l.Token(held.Context(), key))
		assert.Zero(t, l.Token(held.Context(), "another"))
	})
}

func TestContextsEndBeforeTheReleaseLeaves(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		watched := make(chan context.Context, 1)
		client, calls := s.tapped(releasing, func(_ int64, send func()) error {
			assert.Error(t, (<-watched).Err())
			send()
			return nil
		})
		for _, closing := range []bool{false, true} {
			l := s.lockerOn(client, lock.Config{})
			held := acquire(t, l)
			derived, cancel := context.WithCancel(acquireWith(held.Context(), t, l).Context())
			watched <- derived
			if closing {
				assert.NoError(t, l.Close())
			} else {
				assert.NoError(t, held.Release(t.Context()))
			}
			cancel()
		}
		assert.EqualValues(t, 2, calls.Load())
	})
}
