package lock_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
)

const (
	patience = 30 * time.Second
	glance   = 5 * time.Millisecond
	// longTTL outlasts patience, so that nothing a test waits for comes about by expiry.
	longTTL = 5 * time.Minute
	// shortTTL is for tests of expiry.
	shortTTL = 1500 * time.Millisecond
	// key is the lock that most tests are about.
	key = "job"
)

var errFault = errors.New("a fault arranged by the test")

// site is one Name on one server, with a view of what Redis holds for key.
type site struct {
	t      *testing.T
	srv    *redistest.Server
	client rueidis.Client
	name   string
}

func newSite(t *testing.T, srv *redistest.Server, name string) *site {
	return &site{t: t, srv: srv, client: srv.Client(t), name: name}
}

// each runs a test in parallel on every kind of server.
func each(t *testing.T, test func(t *testing.T, s *site)) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) { test(t, newSite(t, srv, redistest.Name(t))) })
}

func (s *site) locker() *lock.Locker { return s.lockerOn(s.client, lock.Config{}) }

func (s *site) lockerOn(client rueidis.Client, cfg lock.Config) *lock.Locker {
	cfg.Name, cfg.TTL, cfg.RedisTimeout = s.name, cmp.Or(cfg.TTL, longTTL), cmp.Or(cfg.RedisTimeout, patience)
	l, err := lock.New(client, cfg)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { assert.NoError(s.t, l.Close()) })
	require.NoError(s.t, l.AwaitEnrolment(s.t.Context()))
	return l
}

func (s *site) prefix() string { return "lock:" + s.name + ":" }

// redisKey spells the holder's key, or with a suffix one of those beside it.
func (s *site) redisKey(suffix string) string { return s.prefix() + "{" + key + "}" + suffix }

func (s *site) do(name, redisKey string, args ...string) rueidis.RedisResult {
	return s.client.Do(context.Background(), s.client.B().Arbitrary(name).Keys(redisKey).Args(args...).Build())
}

func (s *site) number(name, redisKey string) int64 {
	n, err := s.do(name, redisKey).AsInt64()
	assert.NoError(s.t, err)
	return n
}

func (s *site) taken() bool   { return s.number("EXISTS", s.redisKey("")) == 1 }
func (s *site) queued() int64 { return s.number("ZCARD", s.redisKey(":queue")) }

// leaseLeft is the time until the holder's deadline.
func (s *site) leaseLeft() time.Duration {
	holder, err := s.do("GET", s.redisKey("")).ToString()
	require.NoError(s.t, err)
	deadline, err := strconv.ParseInt(holder[strings.LastIndex(holder, " ")+1:], 10, 64)
	require.NoError(s.t, err)
	return time.Until(time.UnixMilli(deadline))
}

// keys lists the keys of all locks.
func (s *site) keys() []string {
	return slices.DeleteFunc(s.srv.Keys(s.t, s.prefix()), func(name string) bool {
		return strings.HasSuffix(name, ":roll") || strings.HasSuffix(name, ":swept")
	})
}

// evict takes the lock from its holder, who is not told.
func (s *site) evict() { require.NoError(s.t, s.do("DEL", s.redisKey("")).Error()) }

func (s *site) awaitQueue(length int64) {
	s.t.Helper()
	eventually(s.t, func() bool { return s.queued() == length })
}

// The kinds of script call.
const (
	acquiring = "acquire"
	releasing = "release"
	renewing  = "renew"
	restoring = "restore"
	marking   = "mark"
)

func kindOf(cmd []string) string {
	switch {
	case !strings.HasPrefix(cmd[0], "EVAL"):
		return ""
	case cmd[1] == lock.Digest(acquiring):
		return acquiring
	case cmd[1] == lock.Digest(restoring):
		return restoring
	case cmd[1] == lock.Digest(marking):
		return marking
	case cmd[1] == lock.Digest(releasing) && !strings.HasSuffix(cmd[9], "//x"): // which is a sweep
		return releasing
	case cmd[1] == lock.Digest(renewing) && strings.HasSuffix(cmd[3], "{"+key+"}"):
		return renewing
	}
	return ""
}

// tapped returns a client that hands calls of one kind to around, numbered from 1,
// and their count. It loads the scripts first, so that each call is one command.
func (s *site) tapped(kind string, around func(call int64, send func()) error) (rueidis.Client, *atomic.Int64) {
	warm := s.locker()
	held := acquire(s.t, warm)
	_, err := held.RenewLate(s.t.Context())
	require.NoError(s.t, err)
	require.NoError(s.t, held.Release(s.t.Context()))
	require.NoError(s.t, warm.Close())

	calls := new(atomic.Int64)
	return redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
		var call int64
		for _, cmd := range cmds {
			if kindOf(cmd) == kind {
				call = calls.Add(1)
			}
		}
		if call == 0 || around == nil {
			send()
			return nil
		}
		return around(call, send)
	}), calls
}

// gate returns a channel and what closes it, which the end of the test does too.
func gate(t *testing.T) (opened <-chan struct{}, open func()) {
	ctx, cancel := context.WithCancel(t.Context())
	return ctx.Done(), cancel
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, glance)
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
	}
	return value
}

func acquire(t *testing.T, l *lock.Locker) *lock.Lock {
	t.Helper()
	return acquireWith(t.Context(), t, l)
}

func acquireWith(ctx context.Context, t *testing.T, l *lock.Locker) *lock.Lock {
	t.Helper()
	return granted(t, begin(ctx, l))
}

type outcome struct {
	lock *lock.Lock
	err  error
}

// begin starts an Acquire of key.
func begin(ctx context.Context, l *lock.Locker) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		held, err := l.Acquire(ctx, key)
		done <- outcome{held, err}
	}()
	return done
}

func granted(t *testing.T, waiter <-chan outcome) *lock.Lock {
	t.Helper()
	got := receive(t, waiter)
	require.NoError(t, got.err)
	return got.lock
}

func refused(ctx context.Context, t *testing.T, l *lock.Locker) {
	t.Helper()
	_, err := l.TryAcquire(ctx, key)
	require.ErrorIs(t, err, lock.ErrHeld)
}

// referee checks each new holder of a lock against the one before.
type referee struct {
	mu    sync.Mutex
	last  *lock.Lock
	turns atomic.Int64
}

func (r *referee) admit(t *testing.T, held *lock.Lock) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last != nil {
		assert.Error(t, r.last.Context().Err(), "two holders at once")
		assert.Greater(t, held.Token(), r.last.Token())
	}
	r.last = held
	r.turns.Add(1)
}

// inParallel calls do with 0 to n-1, on a few goroutines.
func inParallel(n int, do func(i int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range 64 {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	workers.Wait()
}
