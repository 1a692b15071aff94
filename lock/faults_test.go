package lock_test

import (
	"context"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/lock"
)

func TestAnAcquireWhoseReplyIsLostTakesEffectOnce(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		issued := make(chan string, 1)
		client, _ := s.tapped(acquiring, func(call int64, send func()) error {
			if send(); call > 1 {
				return nil
			}
			token, _ := s.do("GET", s.redisKey(":token")).ToString()
			issued <- token
			return errFault
		})
		held, err := s.lockerOn(client, lock.Config{}).TryAcquire(t.Context(), key)
		require.NoError(t, err)
		assert.Equal(t, <-issued, strconv.FormatInt(held.Token(), 10))
		require.NoError(t, held.Release(t.Context()))
		assert.False(t, s.taken())
	})
}

func TestAReleaseWhoseReplyIsLostTakesEffectOnce(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		client, calls := s.tapped(releasing, func(call int64, send func()) error {
			if send(); call == 1 {
				return errFault
			}
			return nil
		})
		held := acquire(t, s.lockerOn(client, lock.Config{}))
		waiter := begin(t.Context(), s.locker())
		s.awaitQueue(1)
		require.NoError(t, held.Release(t.Context()))
		assert.EqualValues(t, 2, calls.Load())
		assert.NoError(t, granted(t, waiter).Release(t.Context()), "the second release left the successor alone")
	})
}

func TestAFailedAcquireLeavesNothingBehind(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		client, calls := s.tapped(acquiring, func(_ int64, send func()) error {
			send()
			return errFault
		})
		err := receive(t, begin(t.Context(), s.lockerOn(client, lock.Config{}))).err
		assert.ErrorIs(t, err, lock.ErrUnavailable)
		assert.ErrorIs(t, err, errFault)
		assert.EqualValues(t, 3, calls.Load())
		eventually(t, func() bool { return !s.taken() })
	})
}

func TestAnAcquireThatArrivesAfterItsCallerLeftTakesNothing(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		ctx, giveUp := context.WithCancel(t.Context())
		defer giveUp()
		resumed, resume := gate(t)
		arrived, arrive := gate(t)
		client, _ := s.tapped(acquiring, func(_ int64, send func()) error {
			giveUp()
			<-resumed
			send()
			arrive()
			return nil
		})
		l := s.lockerOn(client, lock.Config{})
		assert.ErrorIs(t, receive(t, begin(ctx, l)).err, context.Canceled)
		eventually(t, func() bool { return l.Remembered() == 0 })

		resume()
		receive(t, arrived)
		assert.False(t, s.taken())
		assert.Zero(t, s.queued())
	})
}

func TestAReleaseGoesOnUntilRedisIsBack(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		client, link := s.srv.Link(t)
		l := s.lockerOn(client, lock.Config{})
		held := acquire(t, l)
		link.Cut()
		assert.ErrorIs(t, held.Release(t.Context()), lock.ErrUnavailable)
		assert.Error(t, held.Context().Err())
		_, err := l.TryAcquire(t.Context(), "another")
		assert.ErrorIs(t, err, lock.ErrUnavailable)
		assert.True(t, s.taken())

		link.Restore()
		eventually(t, func() bool { return !s.taken() && l.Remembered() == 0 })
	})
}

func TestAWaiterSitsOutFailedPolls(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		var over atomic.Bool
		client, polls := s.tapped(acquiring, func(call int64, send func()) error {
			if call > 1 && !over.Load() {
				return errFault
			}
			send()
			return nil
		})
		held := acquire(t, s.locker())
		waiter := begin(t.Context(), s.lockerOn(client, lock.Config{}))
		eventually(t, func() bool { return len(waiter) > 0 || polls.Load() > 4 })
		over.Store(true)
		require.NoError(t, held.Release(t.Context()))
		granted(t, waiter)
	})
}

func TestAReleaseThatNeverLeftDoesNotHideALoss(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		client, _ := s.tapped(releasing, func(call int64, send func()) error {
			if call == 1 {
				return &net.OpError{Op: "dial", Err: errFault}
			}
			send()
			return nil
		})
		held := acquire(t, s.lockerOn(client, lock.Config{}))
		s.evict()
		assert.ErrorIs(t, held.Release(t.Context()), lock.ErrNotHeld)
	})
}

// A grant that is of no use any more must not reach the caller as a lock that has ended.
func TestAGrantThatComesTooLateIsRefused(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		const ttl = 100 * time.Millisecond
		client, _ := s.tapped(acquiring, func(_ int64, send func()) error {
			send()
			time.Sleep(ttl) // the reply's way back
			return nil
		})
		_, err := s.lockerOn(client, lock.Config{TTL: ttl}).TryAcquire(t.Context(), key)
		assert.ErrorIs(t, err, lock.ErrUnavailable)
		assert.ErrorContains(t, err, "raise TTL")
	})
}
