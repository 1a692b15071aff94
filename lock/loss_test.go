package lock_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
)

func lockerWith(t *testing.T, client rueidis.Client, ttl time.Duration) *lock.Locker {
	l, err := lock.New(client, lock.Config{Name: "jobs", TTL: ttl})
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() }) // its server may be gone
	return l
}

// try repeats TryAcquire until Redis has answered.
func try(t *testing.T, l *lock.Locker) (held *lock.Lock, err error) {
	t.Helper()
	eventually(t, func() bool {
		held, err = l.TryAcquire(t.Context(), key)
		return err == nil || errors.Is(err, lock.ErrHeld)
	})
	return held, err
}

func TestALockHasOneHolderThroughALoss(t *testing.T) {
	t.Parallel()
	for _, fault := range []redistest.Fault{
		redistest.CutOffReplica, redistest.OldSnapshot, redistest.Flush, redistest.EmptyRestart, redistest.CleanFailover,
	} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			scene := redistest.StartScene(t, redistest.OneAddress, fault)
			l := lockerWith(t, scene.Client(t), 0)
			earlier := acquire(t, l)
			scene.Mark(t)
			require.NoError(t, earlier.Release(t.Context())) // which is lost too
			held, err := try(t, l)
			require.NoError(t, err)
			scene.Strike(t)

			newcomer := lockerWith(t, scene.Client(t), 0)
			_, err = try(t, newcomer)
			require.ErrorIs(t, err, lock.ErrHeld)
			assert.NoError(t, held.Context().Err())
			assert.Equal(t, fault != redistest.CleanFailover, l.Stats().LostWrites > 0)
			require.NoError(t, held.Release(t.Context()))
			assert.Greater(t, acquire(t, newcomer).Token(), held.Token())
		})
	}
}

// The waiter has written nothing that is lost, so its counter is in order.
func TestALostHandOffIsHandedBack(t *testing.T) {
	t.Parallel()
	scene := redistest.StartScene(t, redistest.OneAddress, redistest.OldSnapshot)
	s := newSite(t, scene.Server, "jobs")
	other, l := s.lockerOn(scene.Client(t), lock.Config{}), s.lockerOn(scene.Client(t), lock.Config{})
	eventually(t, l.Listening)
	first := acquire(t, other)
	waiter := begin(t.Context(), l)
	s.awaitQueue(1)
	scene.Mark(t)
	require.NoError(t, first.Release(t.Context()))
	held := granted(t, waiter)
	eventually(t, func() bool { return s.leaseLeft() > time.Minute }) // its first renewal
	scene.Strike(t)

	_, err := try(t, lockerWith(t, scene.Client(t), 0))
	require.ErrorIs(t, err, lock.ErrHeld)
	assert.NoError(t, held.Release(t.Context()))
}

func TestNobodyAcquiresUntilAMissingHolderMustHaveEnded(t *testing.T) {
	t.Parallel()
	scene := redistest.StartScene(t, redistest.OneAddress, redistest.CutOffReplica)
	client, link := scene.Server.Link(t)
	l := lockerWith(t, client, 5*time.Second) // longer than the roll waits by default
	require.NoError(t, acquire(t, l).Release(t.Context()))
	scene.Mark(t)
	held, err := try(t, l)
	require.NoError(t, err)
	link.Cut()
	scene.Strike(t)

	var r referee
	r.admit(t, held)
	r.admit(t, acquire(t, lockerWith(t, scene.Client(t), 0)))
}

func TestAHolderThatCannotHandItsLockBackEnds(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t, redistest.Single), "jobs")
	const rival = "v1/1 1" // which has not waited for the roll
	client, _ := s.tapped(restoring, func(_ int64, send func()) error {
		err := s.do("SET", s.redisKey(""), rival).Error()
		send()
		return err
	})
	l := s.lockerOn(client, lock.Config{})
	held := acquire(t, l)
	s.srv.OnEach(t, "FLUSHALL")

	receive(t, held.Context().Done()) // long before its first renewal
	assert.Equal(t, lock.ErrNotHeld, context.Cause(held.Context()))
	eventually(t, func() bool { return l.Stats().Lost == 1 && l.Remembered() == 0 })
	holder, err := s.do("GET", s.redisKey("")).ToString()
	require.NoError(t, err)
	assert.Equal(t, rival, holder)
}

func TestAHandBackThatArrivesAfterTheReleaseTakesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t, redistest.Single), "jobs")
	sent, leave := gate(t)
	resumed, resume := gate(t)
	client, _ := s.tapped(restoring, func(_ int64, send func()) error {
		leave()
		<-resumed
		send()
		return nil
	})
	l := s.lockerOn(client, lock.Config{})
	held := acquire(t, l)
	s.srv.OnEach(t, "FLUSHALL")
	receive(t, sent)
	assert.ErrorIs(t, held.Release(t.Context()), lock.ErrNotHeld, "a release does not wait for the roll")
	resume()
	acquire(t, l)
}

func TestAGrantThatAHandBackOvertookIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t, redistest.Single), "jobs")
	assert.Error(t, s.locker().HoldAfterAHandBack(t.Context(), key))
}

func TestARenewalThatFindsAWipeKeepsTheLock(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t, redistest.Single), "jobs")
	held := acquire(t, s.locker())
	s.srv.OnEach(t, "FLUSHALL")
	eventually(t, func() bool {
		renewed, err := held.RenewLate(t.Context())
		assert.True(t, renewed || err != nil, "it was taken for lost")
		return err == nil
	})
}

func TestAMajorityServerThatForgetsGetsItsLocksBack(t *testing.T) {
	servers := newTrio(t, redistest.Single)
	l, links := servers.locker(t, longTTL)
	links[2].Cut()
	held := acquire(t, l)
	servers[0].srv.OnEach(t, "FLUSHALL")
	rival, _ := servers.locker(t, longTTL)
	refused(t.Context(), t, rival)
	assert.NoError(t, held.Context().Err())
}

func TestLocksAreNotEvicted(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t, redistest.Single, "--maxmemory", "64mb", "--maxmemory-policy", "volatile-lru"), "jobs")
	l := s.locker()
	held := acquire(t, l)
	s.srv.OnEach(t, "CONFIG", "SET", "maxmemory", "1")
	eventually(t, func() bool { return s.number("EXISTS", s.redisKey(":token")) == 0 })
	renewed, err := held.RenewLate(t.Context())
	require.NoError(t, err)
	assert.True(t, renewed)
	s.srv.OnEach(t, "CONFIG", "SET", "maxmemory", "64mb")
	refused(t.Context(), t, l)
}

func TestAServerThatMayEvictLocksIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t, redistest.Single, "--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru"), "jobs")
	err := receive(t, begin(t.Context(), s.locker())).err
	assert.ErrorIs(t, err, lock.ErrUnavailable)
	assert.ErrorContains(t, err, "allkeys-lru")
	acquire(t, s.lockerOn(s.client, lock.Config{AllowEviction: true}))
}

func TestWhatTheDeadLeaveIsSwept(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		_, err := s.locker().TryAcquire(t.Context(), "live")
		require.NoError(t, err)
		past := time.Now().Add(-time.Second)
		require.NoError(t, s.do("SET", s.redisKey(""), "dead/1/x 1 "+strconv.FormatInt(past.UnixMilli(), 10)).Error())
		s.seat(0, 3, past)
		require.NoError(t, s.do("ZADD", s.prefix()+"{job2}:shares", "20000", "dead/2/s2", "2", "dead/2/s2 limit").Error())
		require.NoError(t, s.do("SET", s.prefix()+"{job2}", "shared 1").Error())
		s.lockerOn(s.client, lock.Config{TTL: shortTTL})
		eventually(t, func() bool { return !strings.Contains(strings.Join(s.keys(), " "), "{job") })
		assert.EqualValues(t, 1, s.number("EXISTS", s.prefix()+"{live}"))
	})
}
