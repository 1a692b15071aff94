package lock

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// markOutlasts is how long a mark is kept after its period, for callers that are still waiting.
	markOutlasts = time.Hour
	// maxSkew is how far ahead of Redis's clock a caller's may be, and still be waited for.
	maxSkew = time.Minute
)

// Once runs fn unless it has succeeded in the present period, on any instance. It reports
// whether this call ran fn. With a nil error the job is done, by this call or by another.
// Once schedules nothing: call it from a ticker or from cron, as often as you like. A period
// in which nobody calls has no run.
//
// fn runs under the lock on key, as with Do, so runs never overlap. Callers that arrive
// meanwhile wait. If fn returns an error or panics, or its process dies, the next of them runs
// it again. A process can die between fn's last write and the record of its success, so make
// a second run harmless. fn gets the start of its period for that.
//
// Redis's clock names the period, when the call begins. A caller whose own clock is in the
// next period, and at most a minute ahead, waits for Redis to get there. A run that outlasts
// its period counts only for that one. A waiter runs nothing if a later period is done, and
// takes the present period if its own has been over for an hour.
//
// If fn succeeded and Redis has not recorded that within a TTL, Once returns true and
// ErrUnavailable, and goes on trying in the background. Until then another instance may run fn again.
//
// A key is remembered until an hour after its period, and a Locker refuses more than 100,000
// with ErrUnavailable. So keep the date out of the key.
func (l *Locker) Once(ctx context.Context, key string, period Period, fn func(ctx context.Context, start time.Time) error) (ran bool, err error) {
	if !l.svc.Enter() {
		return false, ErrClosed
	}
	defer l.svc.Leave()
	j, err := l.newJob(key, period, fn)
	if err != nil {
		return false, err
	}
	if due, err := j.arrive(ctx); !due {
		return false, err
	}
	lock, err := l.acquire(ctx, key, kind{limit: 1, job: true}, true)
	if err != nil {
		return false, err
	}
	defer func() {
		if l.svc.Closing.Err() != nil || errors.Is(lock.releaseErr, ErrClosed) {
			l.releaseLater(lock.claim) // Close has left that to this call
		}
	}()

	var failure error
	lost := lock.run(ctx, func(work context.Context) error {
		ran, failure = j.runIfDue(work)
		return nil
	})
	switch {
	case ran:
		return true, errors.Join(failure, lost)
	case failure == nil:
		return false, nil
	}
	return false, cmp.Or(l.interrupted(ctx), lost, failure)
}

// job is one call of Once.
type job struct {
	single
	markKey    string
	period     Period
	fn         func(ctx context.Context, start time.Time) error
	start, end time.Time // of the period that the call is for
}

func (l *Locker) newJob(key string, period Period, fn func(context.Context, time.Time) error) (*job, error) {
	s, isSingle := l.backend.(single)
	if !isSingle {
		return nil, errNoOnce
	}
	if fn == nil {
		return nil, errNoFunction
	}
	j := &job{single: s, markKey: holderKey(l.prefix, key) + doneSuffix, period: period, fn: fn}
	return j, cmp.Or(checkKey(key), period.check(), l.marks.checkRoom(j.markKey))
}

// arrive names the period, and reports whether the job may be due in it.
//
// Cron calls at midnight by this machine's clock. If Redis's is a moment behind, the call would
// find yesterday done, and today would have no run. So it waits until both clocks say today.
// A caller that is further ahead does not wait, or the periods in between would have no run.
func (j *job) arrive(ctx context.Context) (due bool, _ error) {
	called := j.now()
	for {
		now, done, err := j.read(ctx, false)
		if err != nil {
			return false, err
		}
		j.start, j.end = j.period.around(now)
		own, _ := j.period.around(called)
		if !own.Equal(j.end) || called.Sub(now) > maxSkew {
			return done.start < j.start.UnixMilli(), nil
		}
		j.pause(ctx, nil, j.end.Sub(now))
	}
}

// runIfDue is called under the lock.
func (j *job) runIfDue(ctx context.Context) (ran bool, _ error) {
	now, done, err := j.read(ctx, true)
	if err != nil {
		return false, err
	}
	if now.Sub(j.end) >= markOutlasts { // a mark for that period would be gone
		j.start, j.end = j.period.around(now)
	}
	if done.start >= j.start.UnixMilli() {
		return false, nil
	}
	if err := ctx.Err(); err != nil {
		return false, err
	}
	if err := j.fn(ctx, j.start); err != nil {
		return true, err
	}
	return true, j.record()
}

// read returns Redis's time and its mark, and sits out a roll call.
//
// A read that decides on a run is counted like a write. Otherwise a wipe just after the lock
// was granted would go unnoticed, and the missing mark would be believed.
func (j *job) read(ctx context.Context, decides bool) (time.Time, mark, error) {
	for failures := 0; ; {
		if err := j.interrupted(ctx); err != nil {
			return time.Time{}, mark{}, err
		}
		call := j.marks.get(j.markKey).command(j.markKey)
		call.Durable = decides
		reply, err := j.server.Do(ctx, call).AsIntSlice()
		if err == nil && len(reply) == 0 {
			return time.Time{}, mark{}, errs.Wrapf(ErrUnavailable, "the job's mark has a format that this release does not know")
		}
		if err == nil {
			done := mark{start: reply[1], deadline: reply[2]}
			j.marks.raise(j.markKey, done)
			return time.UnixMilli(reply[0]), done, nil
		}
		if errors.Is(err, roll.ErrCalling) && j.awaitRoll(ctx, j.markKey) == nil {
			continue
		}
		failures++
		if failures >= attempts && j.interrupted(ctx) == nil {
			return time.Time{}, mark{}, errs.Wrap(ErrUnavailable, err)
		}
		j.pause(ctx, nil, service.Backoff(failures-1))
	}
}

// record writes the mark of a run that has succeeded, whatever has become of the caller's ctx.
//
// The mark is remembered before it is sent. So either a hand-back finds it, or it is sent after
// that hand-back began, and reaches the server that the hand-back was for.
func (j *job) record() error {
	done := mark{start: j.start.UnixMilli(), deadline: j.end.Add(markOutlasts).UnixMilli()}
	j.marks.raise(j.markKey, done)

	// The lock is held meanwhile. If Redis is silent for a TTL, it is lost anyway.
	err := j.write(done, j.cfg.TTL)
	if err == nil {
		return nil
	}
	j.svc.Continue(func() { _ = j.write(done, markOutlasts) }) // the next call for this key sends it too
	return errs.Wrapf(ErrUnavailable, "the job has run, and Redis has yet to record that: %w", err)
}

// write tries for so long, or until Close has run out of time.
func (j *job) write(done mark, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(j.svc.Stopping, patience)
	defer cancel()
	call := done.command(j.markKey)
	call.Durable, call.Urgent = true, true
	for failures := 0; ; failures++ {
		err := j.server.Do(ctx, call).Error()
		if err == nil || !service.Sleep(ctx, service.Backoff(failures)) {
			return err
		}
	}
}
