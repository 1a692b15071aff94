package lock_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
)

// trio is three independent servers.
type trio [3]*site

func newTrio(t *testing.T, kind redistest.Kind) (servers trio) {
	t.Parallel()
	for i := range servers {
		servers[i] = newSite(t, redistest.Start(t, kind), "jobs")
	}
	return servers
}

func (servers trio) locker(t *testing.T, ttl time.Duration) (l *lock.Locker, links [3]*redistest.Link) {
	clients := make([]rueidis.Client, len(servers))
	for i, s := range servers {
		clients[i], links[i] = s.srv.Link(t)
	}
	// A call that waited for a silent server would outlast the test's patience.
	l, err := lock.NewMajority(clients, lock.Config{Name: "jobs", TTL: ttl, RedisTimeout: 2 * patience})
	require.NoError(t, err)
	t.Cleanup(func() {
		for _, link := range links {
			link.Restore()
		}
		assert.NoError(t, l.Close())
	})
	return l, links
}

func (servers trio) takenIs(want ...bool) bool {
	return servers[0].taken() == want[0] && servers[1].taken() == want[1] && servers[2].taken() == want[2]
}

func (servers trio) awaitTaken(t *testing.T, want ...bool) {
	t.Helper()
	eventually(t, func() bool { return servers.takenIs(want...) })
}

func TestMajorityNeedsThreeDistinctServers(t *testing.T) {
	servers := newTrio(t, redistest.Mini)
	a, b := servers[0].client, servers[1].client
	for cause, clients := range map[string][]rueidis.Client{
		"3 to 15":      {a, b},
		"0 and 2 both": {a, b, servers[0].srv.Client(t)},
		"nil":          {a, b, nil},
	} {
		_, err := lock.NewMajority(clients, lock.Config{Name: "jobs"})
		assert.ErrorIs(t, err, lock.ErrInvalid)
		assert.ErrorContains(t, err, cause)
	}
}

func TestMajorityHasOneHolderWhileAServerIsKilled(t *testing.T) {
	servers := newTrio(t, redistest.Single)
	var r referee
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	for range 4 {
		l, _ := servers.locker(t, longTTL)
		workers.Go(func() {
			for {
				held, err := l.Acquire(ctx, key)
				if err != nil {
					assert.ErrorIs(t, err, context.Canceled)
					return
				}
				r.admit(t, held)
				time.Sleep(time.Millisecond) // the work
				assert.NoError(t, held.Release(ctx))
			}
		})
	}
	eventually(t, func() bool { return r.turns.Load() >= 50 })
	servers[0].srv.Kill(0)
	before := r.turns.Load()
	eventually(t, func() bool { return r.turns.Load() >= before+50 })
}

func TestMajorityDoesNotWaitForASilentServer(t *testing.T) {
	servers := newTrio(t, redistest.Mini)
	l, links := servers.locker(t, longTTL)
	links[0].Silence()
	for range 3 {
		done := make(chan error, 1)
		go func() {
			done <- l.Do(t.Context(), key, func(context.Context) error {
				_, err := l.TryAcquire(t.Context(), key)
				return err
			})
		}()
		err := receive(t, done)
		assert.ErrorIs(t, err, lock.ErrHeld)
		assert.NotErrorIs(t, err, lock.ErrNotHeld)
		servers.awaitTaken(t, false, false, false)
	}
}

func TestMajorityFreesWhatItTookWhenItFails(t *testing.T) {
	servers := newTrio(t, redistest.Mini)
	l, links := servers.locker(t, longTTL)
	for _, s := range servers[:2] {
		require.NoError(t, s.do("SET", s.redisKey(""), "rival/1 1").Error())
	}
	refused(t.Context(), t, l)
	eventually(t, func() bool { return len(servers[2].srv.Keys(t, servers[2].redisKey(":"))) > 0 })
	servers.awaitTaken(t, true, true, false)

	links[0].Cut()
	links[1].Cut()
	assert.ErrorIs(t, receive(t, begin(t.Context(), l)).err, lock.ErrUnavailable)
	servers.awaitTaken(t, true, true, false)
}

func TestMajorityTokensRiseAcrossMajorities(t *testing.T) {
	servers := newTrio(t, redistest.Mini)
	const ahead = 4_000_000_000_000_000 // the first server's clock
	require.NoError(t, servers[0].do("SET", servers[0].redisKey(":token"), strconv.Itoa(ahead)).Error())
	var r referee
	for _, absent := range []int{2, 0, 1} {
		l, links := servers.locker(t, longTTL)
		links[absent].Cut()
		held := acquire(t, l)
		r.admit(t, held)
		assert.Greater(t, held.Token(), int64(ahead))
		require.NoError(t, held.Release(t.Context()))
	}
}

func TestMajorityRenewsOnAnyMajorityAndEndsWithoutOne(t *testing.T) {
	servers := newTrio(t, redistest.Mini)
	l, links := servers.locker(t, 2*shortTTL)
	held := acquire(t, l)
	servers.awaitTaken(t, true, true, true)
	servers[2].evict()
	links[0].Cut()
	eventually(t, servers[2].taken)
	require.NoError(t, held.Context().Err())

	links[1].Cut()
	other, _ := servers.locker(t, longTTL)
	rival := acquire(t, other)
	assert.Equal(t, lock.ErrNotHeld, context.Cause(held.Context()))
	assert.Greater(t, rival.Token(), held.Token())
	assert.ErrorIs(t, held.Release(t.Context()), lock.ErrNotHeld)
}

func TestMajorityDoesNotRenewALockThatNoServerHas(t *testing.T) {
	servers := newTrio(t, redistest.Mini)
	l, _ := servers.locker(t, longTTL)
	held := acquire(t, l)
	eventually(t, func() bool { return held.Unanswered() == 0 })
	for _, s := range servers {
		s.evict()
	}
	renewed, err := held.RenewLate(t.Context())
	require.NoError(t, err)
	assert.False(t, renewed)
}

func TestMajorityRenewalThatLostARaceWithReleaseTakesNothing(t *testing.T) {
	servers := newTrio(t, redistest.Mini)
	l, _ := servers.locker(t, longTTL)
	held := acquire(t, l)
	eventually(t, func() bool { return held.Unanswered() == 0 })
	require.NoError(t, held.Release(t.Context()))
	servers.awaitTaken(t, false, false, false)

	_, err := held.RenewLate(held.Context())
	assert.ErrorIs(t, err, context.Canceled)
	eventually(t, func() bool { return held.Unanswered() == 0 })
	for _, s := range servers {
		assert.False(t, s.taken())
	}
}

func TestMajorityRefusesAGrantThatComesTooLate(t *testing.T) {
	const ttl = 100 * time.Millisecond
	var clients []rueidis.Client
	for _, s := range newTrio(t, redistest.Mini) {
		client, _ := s.tapped(acquiring, func(_ int64, send func()) error {
			send()
			time.Sleep(ttl) // the reply's way back
			return nil
		})
		clients = append(clients, client)
	}
	l, err := lock.NewMajority(clients, lock.Config{Name: "jobs", TTL: ttl, RedisTimeout: patience})
	require.NoError(t, err)
	defer func() { assert.NoError(t, l.Close()) }()
	assert.ErrorContains(t, receive(t, begin(t.Context(), l)).err, "raise TTL")
}
