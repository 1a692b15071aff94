package fetch

import (
	"cmp"
	"context"
	"slices"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/cache/internal/generation"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/link"
)

// maxMirrorings bounds the readings of the log for one step, while Clears keep coming.
const maxMirrorings = 3

// trustsMirror reports whether a job may go by what this instance has heard of Clears.
// Any other reads the log beside its entry, in the same round trip.
func (f *Fetcher) trustsMirror(j *job) bool {
	return j.Mode == flight.Plain && f.cfg.Bus.State() == link.Live
}

// prepare waits for what keeps jobs from asking Redis: a roll call, and a log that is
// in doubt. If the log cannot be read, no entry can be judged, and they do without Redis.
func (f *Fetcher) prepare(jobs []*job) {
	redis := f.cfg.Redis
	if slices.ContainsFunc(jobs, func(j *job) bool { return j.heldUp }) {
		redis.AwaitRollCalls(f.svc.Closing)
	}
	var (
		view *generation.View
		err  error
	)
	for range maxMirrorings {
		view, err = redis.View(context.Background(), false)
		if redis.HeldUp(redis.Log.Key(), err) {
			redis.AwaitRollCalls(f.svc.Closing)
			view, err = redis.View(context.Background(), false)
		}
		if err != nil || redis.Log.Current() != nil {
			break
		}
	}
	for _, j := range jobs {
		j.heldUp, j.view = false, cmp.Or(view, j.view) // one that has seen a stale entry may yet need it
		if err != nil {
			f.cfg.Report.Refused(f.svc.Closing, j.ID, err)
			f.withoutLease(j, loadLocally, errs.Wrap(cacheerr.ErrUnavailable, err))
		}
	}
}

// waitsOut reports whether a roll call has failed a job's command, and the job is to send
// it again afterwards. Going to the source instead would flood it at every failover.
func (f *Fetcher) waitsOut(j *job, key string, err error) bool {
	if j.waited || !f.cfg.Redis.HeldUp(key, err) {
		return false
	}
	j.waited, j.heldUp = true, true
	return true
}

// takeReading brings the job's view up to the reading that went out with its command.
func (j *job) takeReading() error {
	if j.reading == nil {
		return nil
	}
	view, err := j.reading.Wait()
	j.reading = nil
	if err == nil {
		j.view = view
	}
	return err
}

// mustLookAgain reports whether the job's view is too old to judge the entry by.
func (f *Fetcher) mustLookAgain(j *job, e entry.Entry) bool {
	log := f.cfg.Redis.Log
	if !j.doubted && e.Mark != "" && !j.view.Covers(e.Mark) && j.view.Behind(e.Mark) {
		j.doubted = true
		log.Doubt()
		return true
	}
	return !log.Steady(j.view) || f.cfg.Bus.IsPending(j.ID)
}

// sameGeneration reports whether no Clear has come between a job's lease and its fill
// or release, by the reading that went out with that. A Clear leaves leases where they are, so the lease itself does not show that.
func (f *Fetcher) sameGeneration(j *job) bool {
	began := j.view
	return j.takeReading() == nil && f.cfg.Redis.Log.Steady(j.view) && j.view.Covers(began.Mark())
}

// outdatedHolder returns the holder whose lease the job may take, or "".
func (j *job) outdatedHolder() string {
	if j.view.Outdates(j.ousted) {
		return j.ousted
	}
	return ""
}
