package lock_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
)

// daysEnding returns days of which one ends at that time, less its fraction of a second.
func daysEnding(at time.Time) lock.Period {
	return lock.Daily(time.FixedZone("", 12*3600-int((at.Unix()+12*3600)%86400)))
}

// today is a period that outlasts the test.
func today() lock.Period { return daysEnding(time.Now().Add(12 * time.Hour)) }

func nothing(context.Context, time.Time) error { return nil }

type result struct {
	ran bool
	err error
}

func beginOnce(ctx context.Context, l *lock.Locker, p lock.Period, fn func(context.Context, time.Time) error) <-chan result {
	done := make(chan result, 1)
	go func() {
		ran, err := l.Once(ctx, key, p, fn)
		done <- result{ran, err}
	}()
	return done
}

func once(t *testing.T, l *lock.Locker, p lock.Period) result {
	t.Helper()
	return receive(t, beginOnce(t.Context(), l, p, nothing))
}

// running starts a job, and returns once it runs. It returns what it is sent.
func running(ctx context.Context, t *testing.T, l *lock.Locker, p lock.Period) (start time.Time, end chan<- error, done <-chan result) {
	t.Helper()
	began, ending := make(chan time.Time, 1), make(chan error, 1)
	done = beginOnce(ctx, l, p, func(_ context.Context, start time.Time) error {
		began <- start
		select {
		case err := <-ending:
			return err
		case <-t.Context().Done():
			return errFault
		}
	})
	return receive(t, began), ending, done
}

func TestAJobRunsOnceInAPeriod(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		lockers, period := []*lock.Locker{s.locker(), s.locker(), s.locker()}, today()
		var runs, told atomic.Int64
		inParallel(30, func(i int) {
			ran, err := lockers[i%3].Once(t.Context(), key, period, func(ctx context.Context, start time.Time) error {
				runs.Add(1)
				assert.Equal(t, "00:00:00", start.Format(time.TimeOnly))
				assert.Positive(t, lockers[i%3].Token(ctx, key))
				return nil
			})
			assert.NoError(t, err)
			if ran {
				told.Add(1)
			}
		})
		assert.EqualValues(t, 1, runs.Load())
		assert.EqualValues(t, 1, told.Load())

		acquire(t, lockers[0])
		assert.Equal(t, result{}, once(t, s.locker(), period), "a job that is done needs no lock")
		start, end := period.Around(time.Now())
		stored, err := s.do("GET", s.redisKey(":done")).ToString()
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprintf("v1 %d %d", start.UnixMilli(), end.Add(time.Hour).UnixMilli()), stored)
	})
}

func TestAWaiterRunsAJobOnlyIfItFailed(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l, period := s.locker(), today()
		assert.Panics(t, func() {
			_, _ = l.Once(t.Context(), key, period, func(context.Context, time.Time) error { panic("in the job") })
		})
		_, end, first := running(t.Context(), t, l, period)
		second := beginOnce(t.Context(), s.locker(), period, nothing)
		s.awaitQueue(1)
		third := beginOnce(t.Context(), s.locker(), period, nothing)
		s.awaitQueue(2)
		end <- errFault
		assert.ErrorIs(t, receive(t, first).err, errFault)
		assert.ElementsMatch(t, []result{{ran: true}, {}}, []result{receive(t, second), receive(t, third)})
	})
}

func TestAJobWhoseInstanceIsGoneRunsAgain(t *testing.T) {
	t.Parallel()
	s, period := newSite(t, redistest.Start(t, redistest.Single), "jobs"), today()
	client, link := s.srv.Link(t)
	_, end, first := running(t.Context(), t, s.lockerOn(client, lock.Config{TTL: 2 * shortTTL}), period)
	link.Cut()
	assert.Equal(t, result{ran: true}, once(t, s.locker(), period))
	link.Restore()
	end <- errFault
	assert.ErrorIs(t, receive(t, first).err, lock.ErrNotHeld)
}

func TestARunThatOutlastsItsPeriodCountsOnlyForThatOne(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l, period := s.locker(), lock.Every(time.Second)
		start, end, first := running(t.Context(), t, l, period)
		eventually(t, func() bool { return time.Since(start) > time.Second })
		var next time.Time
		second := beginOnce(t.Context(), l, period, func(_ context.Context, start time.Time) error {
			next = start
			return nil
		})
		s.awaitQueue(1)
		end <- nil
		assert.Equal(t, result{ran: true}, receive(t, first))
		assert.Equal(t, result{ran: true}, receive(t, second))
		assert.True(t, next.After(start))
	})
}

func TestAWaiterKeepsItsPeriodWhileAMarkCouldTell(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		var starts []time.Time
		run := func(key string, period lock.Period, ago time.Duration) {
			_, err := l.RunOverdue(t.Context(), key, period, time.Now().Add(-ago), func(_ context.Context, start time.Time) error {
				starts = append(starts, start)
				return nil
			})
			require.NoError(t, err)
		}
		lately := daysEnding(time.Now().Add(-time.Minute))
		run("a", lately, time.Hour)
		run("a", lately, time.Hour)
		run("b", lately, 0)
		run("b", lately, time.Hour) // a later period is done
		run("c", daysEnding(time.Now().Add(-2*time.Hour)), 3*time.Hour)
		require.Len(t, starts, 3)
		for i, ago := range []time.Duration{24*time.Hour + time.Minute, time.Minute, 2 * time.Hour} {
			assert.WithinDuration(t, time.Now().Add(-ago), starts[i], patience)
		}
	})
}

func TestRedisNamesThePeriod(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		period := today()
		for i, skew := range []time.Duration{-48 * time.Hour, 0, 48 * time.Hour} {
			l := s.locker()
			l.SetClock(func() time.Time { return time.Now().Add(skew) })
			assert.Equal(t, result{ran: i == 0}, once(t, l, period))
		}
	})
}

func TestACallerThatIsAMomentAheadGetsItsOwnPeriod(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l, midnight := s.locker(), time.Now().Add(2*time.Second).Truncate(time.Second)
		l.SetClock(func() time.Time { return midnight })
		start, end, done := running(t.Context(), t, l, daysEnding(midnight))
		assert.WithinDuration(t, midnight, start, 0)
		end <- nil
		assert.Equal(t, result{ran: true}, receive(t, done))
	})
}

func TestACallerThatIsPeriodsAheadGetsThePresentOne(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l, ahead := s.locker(), time.Now().Add(time.Minute).Truncate(time.Second)
		l.SetClock(func() time.Time { return ahead })
		start, end, done := running(t.Context(), t, l, lock.Every(time.Second))
		assert.True(t, start.Before(ahead))
		end <- nil
		assert.Equal(t, result{ran: true}, receive(t, done))
	})
}

func TestASuccessIsRecordedBeforeTheLockIsReleased(t *testing.T) {
	for _, interruption := range []string{"cancel", "close"} {
		t.Run(interruption, func(t *testing.T) {
			each(t, func(t *testing.T, s *site) {
				var failures atomic.Int64
				client, _ := s.tapped(marking, func(_ int64, send func()) error {
					if failures.Add(-1) >= 0 {
						return errFault
					}
					send()
					return nil
				})
				l, period := s.lockerOn(client, lock.Config{}), today()
				bystander, err := l.Acquire(t.Context(), "other")
				require.NoError(t, err)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				_, end, first := running(ctx, t, l, period)
				second := beginOnce(t.Context(), s.locker(), period, nothing)
				s.awaitQueue(1)

				cancel()
				if interruption == "close" {
					go func() { assert.NoError(t, l.Close()) }()
					receive(t, bystander.Context().Done())
				}
				failures.Store(2)
				end <- nil
				assert.True(t, receive(t, first).ran)
				assert.Equal(t, result{}, receive(t, second))
			})
		})
	}
}

func TestASuccessThatRedisMissedIsRecordedLater(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t, redistest.Single), "jobs")
	var down atomic.Bool
	client, _ := s.tapped(marking, func(_ int64, send func()) error {
		if down.Load() {
			return errFault
		}
		send()
		return nil
	})
	_, end, done := running(t.Context(), t, s.lockerOn(client, lock.Config{TTL: shortTTL}), today())
	down.Store(true)
	end <- nil
	got := receive(t, done)
	assert.True(t, got.ran)
	assert.ErrorIs(t, got.err, lock.ErrUnavailable)
	down.Store(false)
	eventually(t, func() bool { return s.number("EXISTS", s.redisKey(":done")) == 1 })
}

func TestAJobStaysDoneThroughALoss(t *testing.T) {
	t.Parallel()
	for _, fault := range []redistest.Fault{redistest.CutOffReplica, redistest.OldSnapshot, redistest.Flush} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			scene, period := redistest.StartScene(t, redistest.OneAddress, fault), today()
			runner, witness := lockerWith(t, scene.Client(t), 0), lockerWith(t, scene.Client(t), 0)
			require.NoError(t, errors.Join(runner.AwaitEnrolment(t.Context()), witness.AwaitEnrolment(t.Context())))
			scene.Mark(t)
			require.Equal(t, result{ran: true}, once(t, runner, period))
			if fault != redistest.CutOffReplica { // one that has only read the mark is enough
				require.Equal(t, result{}, once(t, witness, period))
				require.NoError(t, runner.Close())
			}
			scene.Strike(t)

			newcomer := lockerWith(t, scene.Client(t), 0)
			eventually(t, func() bool {
				ran, err := newcomer.Once(t.Context(), key, period, nothing)
				assert.False(t, ran)
				return err == nil
			})
		})
	}
}

func TestAWipeJustAfterTheGrantRepeatsNoJob(t *testing.T) {
	t.Parallel()
	s, period := newSite(t, redistest.Start(t, redistest.Single), "jobs"), today()
	var armed atomic.Bool
	client, _ := s.tapped(marking, func(_ int64, send func()) error {
		if armed.Swap(false) {
			s.srv.OnEach(t, "FLUSHALL")
		}
		send()
		return nil
	})
	_, end, first := running(t.Context(), t, s.locker(), period)
	second := beginOnce(t.Context(), s.lockerOn(client, lock.Config{}), period, nothing)
	s.awaitQueue(1)
	armed.Store(true)
	end <- nil
	assert.True(t, receive(t, first).ran)
	assert.Equal(t, result{}, receive(t, second))
}

func TestMarksDoNotPileUp(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.lockerOn(s.client, lock.Config{TTL: shortTTL})
		l.LimitJobs(1)
		require.NoError(t, s.do("SET", s.prefix()+"{abandoned}:done", "v1 1 2").Error())
		l.RememberOverdueMark()
		period := today()
		eventually(t, func() bool { return len(s.keys()) == 0 })
		eventually(t, func() bool {
			ran, _ := l.Once(t.Context(), "second", period, nothing)
			return ran
		})
		_, err := l.Once(t.Context(), "third", period, nothing)
		assert.ErrorIs(t, err, lock.ErrUnavailable)
	})
}

func TestOnceRefusesWhatItCannotKeep(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		bad := []lock.Period{{}, lock.Every(60), lock.Every(400 * 24 * time.Hour), lock.Daily(nil), lock.Daily(time.Local)}
		for _, period := range bad {
			assert.ErrorIs(t, once(t, l, period).err, lock.ErrInvalid)
		}
		assert.ErrorIs(t, receive(t, beginOnce(t.Context(), l, today(), nil)).err, lock.ErrInvalid)
		_, err := l.Once(t.Context(), "", today(), nothing)
		assert.ErrorIs(t, err, lock.ErrInvalid)
		assert.Empty(t, s.keys())
		assert.ErrorIs(t, receive(t, beginOnce(acquire(t, l).Context(), l, today(), nothing)).err, lock.ErrInvalid)

		require.NoError(t, s.do("SET", s.redisKey(":done"), "v2 1").Error())
		assert.ErrorContains(t, once(t, l, today()).err, "format")
		require.NoError(t, l.Close())
		assert.Equal(t, result{err: lock.ErrClosed}, once(t, l, today()))
	})
}
