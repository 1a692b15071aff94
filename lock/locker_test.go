package lock_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
)

func TestBadInputIsNamedAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t, redistest.Mini), "jobs")
	for cause, cfg := range map[string]lock.Config{
		"Name":           {Name: "a{b}"},
		"at least 100ms": {Name: "jobs", TTL: 99 * time.Millisecond},
		"TTL":            {Name: "jobs", TTL: -time.Second},
		"MinReplicas":    {Name: "jobs", MinReplicas: 101},
		"RedisTimeout":   {Name: "jobs", RedisTimeout: -1},
	} {
		_, err := lock.New(s.client, cfg)
		assert.ErrorIs(t, err, lock.ErrInvalid)
		assert.ErrorContains(t, err, cause)
	}
	_, err := lock.New(nil, lock.Config{Name: "jobs"})
	assert.ErrorIs(t, err, lock.ErrInvalid)

	l := s.lockerOn(s.client, lock.Config{TTL: 100 * time.Millisecond})
	for _, bad := range []string{"", strings.Repeat("k", 1025)} {
		_, err := l.Acquire(t.Context(), bad)
		assert.ErrorIs(t, err, lock.ErrInvalid)
		assert.ErrorContains(t, err, "1 to 1024")
		_, err = l.TryAcquire(t.Context(), bad)
		assert.ErrorIs(t, err, lock.ErrInvalid)
	}
	assert.ErrorIs(t, l.Do(t.Context(), key, nil), lock.ErrInvalid)
	assert.Empty(t, s.keys())
}

func TestCloseEndsHoldersAndTurnsWaitersAway(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		held := acquire(t, l)
		own := begin(t.Context(), l)
		s.awaitQueue(1)
		other := begin(t.Context(), s.locker())
		s.awaitQueue(2)

		require.NoError(t, l.Close())
		assert.ErrorIs(t, context.Cause(held.Context()), lock.ErrNotHeld)
		assert.ErrorIs(t, context.Cause(held.Context()), lock.ErrClosed)
		assert.ErrorIs(t, receive(t, own).err, lock.ErrClosed)
		granted(t, other)

		assert.ErrorIs(t, held.Release(t.Context()), lock.ErrNotHeld)
		assert.ErrorIs(t, receive(t, begin(t.Context(), l)).err, lock.ErrClosed)
		assert.NoError(t, l.Close())
	})
}

func TestCloseReportsWhatItCouldNotRelease(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t, redistest.Mini), "jobs")
	client, link := s.srv.Link(t)
	l := s.lockerOn(client, lock.Config{})
	acquire(t, l)
	link.Cut()
	err := l.Close()
	assert.ErrorIs(t, err, lock.ErrUnavailable)
	assert.ErrorContains(t, err, "1 locks")
}

func TestManyKeysLeaveNoLastingState(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		inParallel(200, func(i int) {
			assert.NoError(t, l.Do(t.Context(), strconv.Itoa(i), func(ctx context.Context) error { return ctx.Err() }))
		})
		assert.Zero(t, l.Remembered())
		left := s.keys()
		assert.Len(t, left, 200)
		for _, name := range left {
			require.True(t, strings.HasSuffix(name, "}:token"), name)
			require.InDelta(t, 3*longTTL.Seconds(), s.number("TTL", name), 2*patience.Seconds())
		}
	})
}

func TestTenThousandLocksShareAFewConnections(t *testing.T) {
	// Not parallel: it would starve the leases of other tests.
	s := newSite(t, redistest.Start(t, redistest.Single), "jobs")
	l := s.locker()
	locks := make([]*lock.Lock, 10_000)
	inParallel(len(locks), func(i int) {
		var err error
		locks[i], err = l.Acquire(t.Context(), strconv.Itoa(i))
		assert.NoError(t, err)
	})
	require.EqualValues(t, len(locks), l.Stats().Held)
	connections, err := s.srv.OnEach(t, "CLIENT", "LIST")[0].ToString()
	require.NoError(t, err)
	assert.Less(t, strings.Count(connections, "\n"), 16)

	inParallel(len(locks), func(i int) { assert.NoError(t, locks[i].Release(t.Context())) })
	assert.Zero(t, l.Remembered())
}

func TestCloseAccountsForEveryLock(t *testing.T) {
	// Not parallel: it would starve the leases of other tests.
	s := newSite(t, redistest.Start(t, redistest.Single), "jobs")
	client, link := s.srv.Link(t)
	l := s.lockerOn(client, lock.Config{})
	const count = lock.MaxPendingReleases + 1
	inParallel(count, func(i int) {
		_, err := l.TryAcquire(t.Context(), strconv.Itoa(i))
		assert.NoError(t, err)
	})
	link.Hold()
	defer link.Restore()
	assert.ErrorContains(t, l.Close(), strconv.Itoa(count)+" locks", "none is dropped unreported")
}
