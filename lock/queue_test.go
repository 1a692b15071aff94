package lock_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/lock"
)

func TestAHundredWaitersAreQuietAndServedInOrder(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		client, polls := s.tapped(acquiring, nil)
		lockers := []*lock.Locker{s.lockerOn(client, lock.Config{}), s.lockerOn(client, lock.Config{})}
		eventually(t, func() bool { return lockers[0].Listening() && lockers[1].Listening() })
		held := acquire(t, s.locker())

		began := time.Now()
		waiters := make([]<-chan outcome, 100)
		for i := range waiters {
			waiters[i] = begin(t.Context(), lockers[i%2])
			s.awaitQueue(int64(i + 1))
		}
		// Quiet waiters take longer over three more polls each than a place lasts.
		eventually(t, func() bool { return polls.Load() >= 4*100 })
		assert.EqualValues(t, 50, lockers[0].Stats().Waiting)
		perWaiter := 2 + int64(time.Since(began)/(500*time.Millisecond))
		assert.Less(t, polls.Load(), 100*perWaiter)

		var r referee
		for _, waiter := range waiters {
			require.NoError(t, held.Release(t.Context()))
			held = granted(t, waiter) // out of order, another would have it for good
			r.admit(t, held)
		}
		assert.EqualValues(t, 50, lockers[0].Stats().Contended)
		assert.Positive(t, lockers[0].Stats().WaitTime)
	})
}

func TestAHandOffNeedsNoPoll(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		client, polls := s.tapped(acquiring, nil)
		holder, l := s.locker(), s.lockerOn(client, lock.Config{})
		eventually(t, l.Listening)
		for range 10 { // a stalled waiter does poll
			held := acquire(t, holder)
			polls.Store(0)
			waiter := begin(t.Context(), l)
			s.awaitQueue(1)
			require.NoError(t, held.Release(t.Context()))
			require.NoError(t, granted(t, waiter).Release(t.Context()))
			if polls.Load() == 1 {
				return
			}
		}
		t.Error("every waiter had to poll")
	})
}

// seat puts absent waiters in the queue, whose places lapse at that time.
func (s *site) seat(from, to int, lapse time.Time) {
	var tickets, places []string
	for i := from; i < to; i++ {
		owner := s.prefix() + "absent/" + strconv.Itoa(i)
		tickets = append(tickets, strconv.Itoa(i), owner)
		places = append(places, strconv.FormatInt(lapse.UnixMilli(), 10), owner)
	}
	require.NoError(s.t, s.do("ZADD", s.redisKey(":places"), places...).Error())
	require.NoError(s.t, s.do("ZADD", s.redisKey(":queue"), tickets...).Error())
}

func TestTryAcquireDoesNotJumpTheQueue(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		s.seat(0, 2, time.Now().Add(-time.Second))
		s.seat(2, 3, time.Now().Add(time.Minute))
		refused(t.Context(), t, l)

		holder, err := s.do("GET", s.redisKey("")).ToString()
		require.NoError(t, err)
		assert.Contains(t, holder, "absent/2 ", "lapsed places are passed over")
		assert.LessOrEqual(t, s.number("PTTL", s.redisKey("")), time.Minute.Milliseconds(), "the hand-off ends with the place")
		assert.Zero(t, s.queued())
	})
}

func TestAWaiterThatGivesUpLeavesTheQueue(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		held := acquire(t, l)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		first := begin(ctx, l)
		s.awaitQueue(1)
		second := begin(t.Context(), l)
		s.awaitQueue(2)

		cancel()
		assert.ErrorIs(t, receive(t, first).err, context.Canceled)
		s.awaitQueue(1)
		require.NoError(t, held.Release(t.Context()))
		granted(t, second)
	})
}

func TestAFullQueueRefusesUntilAPlaceLapses(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		acquire(t, l)
		s.seat(0, 10_000, time.Now().Add(longTTL))
		err := receive(t, begin(t.Context(), l)).err
		assert.ErrorIs(t, err, lock.ErrQueueFull)
		assert.ErrorContains(t, err, "10000")
		assert.EqualValues(t, 10_000, s.queued())

		s.seat(7, 8, time.Now().Add(-time.Second))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		waiter := begin(ctx, l)
		eventually(t, func() bool { return s.do("ZSCORE", s.redisKey(":queue"), s.prefix()+"absent/7").Error() != nil })
		cancel()
		assert.ErrorIs(t, receive(t, waiter).err, context.Canceled)
	})
}

func TestAMessageForAnEarlierPlaceGrantsNothing(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		client, polls := s.tapped(acquiring, nil)
		l := s.lockerOn(client, lock.Config{})
		eventually(t, l.Listening)
		held := acquire(t, s.locker())
		waiter := begin(t.Context(), l)
		s.awaitQueue(1)

		places, err := s.do("ZRANGE", s.redisKey(":queue"), "0", "0", "WITHSCORES").AsZScores()
		require.NoError(t, err)
		owner, ticket := places[0].Member, int64(places[0].Score)
		channel, _, _ := strings.Cut(owner, "/")
		require.NoError(t, s.do("PUBLISH", channel, fmt.Sprint(owner, " ", ticket-1, " 1")).Error())
		before := polls.Load()
		eventually(t, func() bool { return len(waiter) > 0 || polls.Load() >= before+2 })
		require.Empty(t, waiter)

		require.NoError(t, held.Release(t.Context()))
		assert.Greater(t, granted(t, waiter).Token(), held.Token())
	})
}

func TestAHandOffThatLapsedUnseenGrantsNothing(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		resumed, resume := gate(t)
		client, _ := s.tapped(acquiring, func(_ int64, send func()) error {
			send()
			<-resumed
			return nil
		})
		other, l := s.locker(), s.lockerOn(client, lock.Config{TTL: shortTTL})
		eventually(t, l.Listening)
		held := acquire(t, other)
		waiter := begin(t.Context(), l)
		s.awaitQueue(1)
		require.NoError(t, held.Release(t.Context()))
		rival := acquire(t, other) // once the hand-off has run out

		resume()
		eventually(t, func() bool { return len(waiter) > 0 || s.queued() == 1 })
		require.Empty(t, waiter)
		require.NoError(t, rival.Release(t.Context()))
		assert.Greater(t, granted(t, waiter).Token(), rival.Token())
	})
}
