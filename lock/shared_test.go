package lock_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
)

// beginShare starts an Acquire of key.
func beginShare(ctx context.Context, shared lock.Shared) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		held, err := shared.Acquire(ctx, key)
		done <- outcome{held, err}
	}()
	return done
}

func share(t *testing.T, shared lock.Shared) *lock.Lock {
	t.Helper()
	return granted(t, beginShare(t.Context(), shared))
}

func noRoom(ctx context.Context, t *testing.T, shared lock.Shared) {
	t.Helper()
	_, err := shared.TryAcquire(ctx, key)
	require.ErrorIs(t, err, lock.ErrHeld)
}

func TestNoHolderHasMoreCompanyThanItsLimit(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		lockers := []*lock.Locker{s.locker(), s.locker()}
		limits := []int{3, 3, 3, 3, 5, 5, 5, 2, 1}
		var (
			mu     sync.Mutex
			inside []int
			crowd  sync.WaitGroup
		)
		for i, limit := range limits {
			work := func(context.Context) error {
				mu.Lock()
				inside = append(inside, limit)
				assert.LessOrEqual(t, len(inside), slices.Min(inside))
				mu.Unlock()
				assert.True(t, s.taken())
				mu.Lock()
				defer mu.Unlock()
				at := slices.Index(inside, limit)
				inside = slices.Delete(inside, at, at+1)
				return nil
			}
			crowd.Go(func() {
				for range 15 {
					assert.NoError(t, lockers[i%2].Semaphore(limit).Do(t.Context(), key, work))
				}
			})
		}
		crowd.Wait()
		assert.Subset(t, []string{s.redisKey(":token")}, s.keys())
	})
}

func TestReadersDoNotStarveAWriter(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		first, second := share(t, l.Readers()), share(t, s.locker().Readers())
		assert.Zero(t, l.Token(first.Context(), key))
		writer := begin(t.Context(), l)
		s.awaitQueue(1)
		noRoom(t.Context(), t, l.Readers())
		later := []<-chan outcome{beginShare(t.Context(), l.Readers()), beginShare(t.Context(), l.Readers())}
		s.awaitQueue(3)

		require.NoError(t, first.Release(t.Context()))
		assert.EqualValues(t, 3, s.queued())
		require.NoError(t, second.Release(t.Context()))
		writing := granted(t, writer)
		assert.Positive(t, writing.Token())
		assert.EqualValues(t, 2, s.queued())
		require.NoError(t, writing.Release(t.Context()))
		assert.Zero(t, granted(t, later[0]).Token())
		granted(t, later[1])
	})
}

func TestOneScriptLetsInABoundedNumberAndPollsDoTheRest(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t, redistest.Single), "jobs")
	l := s.locker()
	writing := acquire(t, l)
	var last lock.Claim
	for range 300 {
		last = l.Claim(key, readers)
		_, _, err := last.Ask(t.Context(), true)
		require.NoError(t, err)
	}
	require.NoError(t, writing.Release(t.Context()))
	assert.Len(t, s.holders(), 256)
	holds, _, err := last.Ask(t.Context(), true)
	require.NoError(t, err)
	assert.True(t, holds)
	assert.Len(t, s.holders(), 300)
}

func TestAShareIsRenewedAndEndsBeforeItsSuccessorBegins(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t, redistest.Single), "jobs")
	client, link := s.srv.Link(t)
	defer link.Restore()
	l, other := s.lockerOn(client, lock.Config{TTL: 2 * shortTTL}), s.locker()
	cutOff, fellow := share(t, l.Semaphore(2)), share(t, other.Semaphore(2))
	deadlines := func() []float64 {
		shares, err := s.do("ZRANGE", s.redisKey(":shares"), "0", "-1", "WITHSCORES").AsZScores()
		assert.NoError(t, err)
		var scores []float64
		for _, member := range shares {
			scores = append(scores, member.Score)
		}
		return scores
	}
	before := deadlines()
	eventually(t, func() bool { return slices.Compare(deadlines(), before) > 0 })

	link.Cut()
	share(t, other.Semaphore(2))
	assert.Error(t, cutOff.Context().Err())
	assert.Equal(t, lock.ErrNotHeld, context.Cause(cutOff.Context()))
	assert.NoError(t, fellow.Context().Err())
}

func TestNestingInSharedLocks(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		reading := share(t, l.Readers())
		writer := begin(t.Context(), l)
		s.awaitQueue(1)
		for range 2 { // side by side, and not behind the writer
			assert.Zero(t, granted(t, beginShare(reading.Context(), l.Readers())).Token())
		}
		_, err := l.TryAcquire(reading.Context(), key)
		assert.ErrorIs(t, err, lock.ErrInvalid)
		require.NoError(t, reading.Release(t.Context()))

		writing := granted(t, writer)
		nested := granted(t, beginShare(writing.Context(), l.Readers()))
		assert.Equal(t, writing.Token(), nested.Token())
		refused(writing.Context(), t, l) // the nested read has the turn
		require.NoError(t, writing.Release(t.Context()))

		permit := share(t, l.Semaphore(3))
		nested = granted(t, beginShare(permit.Context(), l.Semaphore(3)))
		noRoom(permit.Context(), t, l.Semaphore(3))
		require.NoError(t, nested.Release(t.Context()))
		_, err = l.Semaphore(2).TryAcquire(permit.Context(), key)
		assert.ErrorIs(t, err, lock.ErrInvalid)
		assert.Len(t, s.holders(), 1)
	})
}

func TestBadLimitsAreRefused(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		for _, shared := range []lock.Shared{{}, l.Semaphore(0), l.Semaphore(-1), l.Semaphore(10_001)} {
			_, err := shared.Acquire(t.Context(), key)
			assert.ErrorIs(t, err, lock.ErrInvalid)
			assert.ErrorContains(t, err, "1 to 10000")
		}
		assert.Empty(t, s.keys())
	})
}

func TestAMajorityRefusesSharesAndJobs(t *testing.T) {
	servers := newTrio(t, redistest.Mini)
	l, _ := servers.locker(t, longTTL)
	_, readErr := l.Readers().Acquire(t.Context(), key)
	_, semaphoreErr := l.Semaphore(2).TryAcquire(t.Context(), key)
	_, onceErr := l.Once(t.Context(), key, today(), nothing)
	for _, err := range []error{readErr, semaphoreErr, onceErr} {
		assert.ErrorIs(t, err, lock.ErrInvalid)
		assert.ErrorContains(t, err, "NewMajority")
	}
}

func TestSharesKeepTheirLimitThroughALoss(t *testing.T) {
	t.Parallel()
	for _, fault := range []redistest.Fault{redistest.CutOffReplica, redistest.Flush} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			scene := redistest.StartScene(t, redistest.OneAddress, fault)
			one, two := lockerWith(t, scene.Client(t), 0), lockerWith(t, scene.Client(t), 0)
			earlier := acquire(t, one)
			scene.Mark(t)
			require.NoError(t, earlier.Release(t.Context()))
			held := []*lock.Lock{share(t, one.Semaphore(3)), share(t, two.Semaphore(3)), share(t, one.Semaphore(3))}
			scene.Strike(t)

			newcomer := lockerWith(t, scene.Client(t), 0)
			_, err := try(t, newcomer)
			require.ErrorIs(t, err, lock.ErrHeld)
			noRoom(t.Context(), t, newcomer.Semaphore(3))
			for _, h := range held {
				assert.NoError(t, h.Release(t.Context()))
			}
			assert.Greater(t, acquire(t, newcomer).Token(), earlier.Token())
		})
	}
}

// Redis forgets the owner. What it has instead was granted before the owner, or after it.
func TestWhoGetsAForgottenLockBack(t *testing.T) {
	for name, c := range map[string]struct {
		limit          int
		before, after  []int // the limits of the others
		left, restored bool  // left: those who came after have released it again
		holders        int
	}{
		"a share, from a writer who had left":       {limit: 2, before: []int{1}, restored: true, holders: 1},
		"a share, beside shares that may have left": {limit: 2, before: []int{2, 2}, restored: true, holders: 3},
		"a share, beside a newcomer":                {limit: 2, after: []int{2}, restored: true, holders: 2},
		"no share, past newcomers who fill it":      {limit: 2, after: []int{2, 2}, holders: 2},
		"no share, from a new writer":               {limit: 2, after: []int{1}, holders: 1},
		"no share, after a new writer":              {limit: 2, after: []int{1}, left: true},
		"a writer, from readers who had left":       {limit: 1, before: []int{readers, readers}, restored: true, holders: 1},
		"no writer, from new readers":               {limit: 1, after: []int{readers}, holders: 1},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, s *site) {
				l, ctx := s.locker(), t.Context()
				enter := func(limit int) (lock.Claim, int64) {
					claim := l.Claim(key, limit)
					holds, token, err := claim.Ask(ctx, false)
					require.NoError(t, err)
					require.True(t, holds)
					return claim, token
				}
				leave := func(claim lock.Claim) {
					_, err := claim.Leave(ctx)
					require.NoError(t, err)
				}
				for _, limit := range c.before {
					enter(limit)
				}
				owner, token := l.Claim(key, c.limit), time.Now().UnixMicro()+1
				if c.after != nil {
					owner, token = enter(c.limit)
					leave(owner)
				}
				for _, limit := range c.after {
					if claim, _ := enter(limit); c.left {
						leave(claim)
					}
				}
				for range 2 {
					restored, err := owner.Restore(ctx, token)
					require.NoError(t, err)
					assert.Equal(t, c.restored, restored)
					assert.Equal(t, c.restored, slices.Contains(s.holders(), owner.Owner()))
					assert.Len(t, s.holders(), c.holders)
				}
			})
		})
	}
}

func TestAReleaseDuringARollCallLetsNobodyIn(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t, redistest.Single), "jobs")
	resumed, resume := gate(t)
	client, restores := s.tapped(restoring, func(_ int64, send func()) error {
		<-resumed
		send()
		return nil
	})
	slow, quick := s.lockerOn(client, lock.Config{}), s.locker()
	held, fellow := share(t, slow.Semaphore(2)), share(t, quick.Semaphore(2))
	s.srv.OnEach(t, "FLUSHALL")
	eventually(t, func() bool { return restores.Load() > 0 && quick.Stats().RollCalls > 0 && s.taken() })
	s.seat(0, 1, time.Now().Add(longTTL)) // as an old snapshot would have it

	require.NoError(t, fellow.Release(t.Context()))
	assert.EqualValues(t, 1, s.queued())
	resume()
	eventually(t, func() bool { return s.number("EXISTS", s.redisKey(":shares")) == 1 })
	assert.NoError(t, held.Release(t.Context()))
}

func TestSharesAndMarksAreNotEvicted(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t, redistest.Single, "--maxmemory", "64mb", "--maxmemory-policy", "volatile-lru"), "jobs")
	l, period := s.locker(), today()
	require.NoError(t, acquire(t, l).Release(t.Context()))
	first, second := share(t, l.Semaphore(2)), share(t, l.Semaphore(2))
	ran, err := l.Once(t.Context(), "report", period, func(context.Context, time.Time) error {
		s.srv.OnEach(t, "CONFIG", "SET", "maxmemory", "1")
		return nil
	})
	require.NoError(t, err, "a full Redis takes the mark")
	require.True(t, ran)
	eventually(t, func() bool { return s.number("EXISTS", s.redisKey(":token")) == 0 })
	for _, held := range []*lock.Lock{first, second} {
		renewed, err := held.RenewLate(t.Context())
		require.NoError(t, err)
		assert.True(t, renewed)
	}
	s.srv.OnEach(t, "CONFIG", "SET", "maxmemory", "64mb")
	noRoom(t.Context(), t, l.Semaphore(2))
	ran, err = s.locker().Once(t.Context(), "report", period, nothing)
	require.NoError(t, err)
	assert.False(t, ran)
}
