package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shopcache/shopcache/lock"
)

const (
	// jobCall is a call of Once, and jobRun a run of its function. N is the start of the period.
	jobCall, jobRun = "job.call", "job.run"
	jobPeriod       = time.Minute
	// Each process starts a new job at every step, and others ask for it some steps later.
	// So a loss takes marks with it that only one instance knows, and they are missed afterwards.
	jobStep, jobLanes    = 250 * time.Millisecond, 3
	jobFirstAge, jobAges = 12, 28
)

var errJobFailed = errors.New("the job failed on purpose")

func runJob(ctx context.Context, a *app, locks *lock.Locker, random *rand.Rand) {
	step, lane := int(now()/jobStep), a.Proc%jobLanes
	if random.IntN(2) == 0 {
		step, lane = step-jobFirstAge-random.IntN(jobAges), random.IntN(jobLanes)
	}
	call := a.call(op{Kind: jobCall, Key: fmt.Sprintf("job%d.%d", step, lane)})
	call.N = int64(call.Start.Truncate(jobPeriod))
	_, err := locks.Once(ctx, call.Key, lock.Every(jobPeriod), func(_ context.Context, start time.Time) (err error) {
		run := a.call(op{Kind: jobRun, Key: call.Key, N: start.UnixNano()})
		time.Sleep(10 * time.Millisecond)
		if random.IntN(4) == 0 {
			err = errJobFailed
		}
		a.end(run, outcome(err, nil))
		return err
	})
	a.end(call, outcome(err, nil))
}

func checkJobs(r *report) {
	once := r.promise("lock: a job that is done does not run again in its period", "runs")
	done := r.promise("lock: a job is called done only after a run has succeeded", "calls")
	lastSeen := map[int]instant{}
	for _, o := range r.of(jobCall, lockHold, lockShare) {
		lastSeen[o.Proc] = max(lastSeen[o.Proc], o.End)
	}
	allRuns, allCalls := byKey(r.of(jobRun)), byKey(r.of(jobCall))
	for key, calls := range allCalls {
		runs := allRuns[key]
		told := slices.DeleteFunc(calls, func(call op) bool { return call.Result != ok })
		for _, call := range told {
			succeeded := func(run op) bool { return run.Result == ok && run.N >= call.N && run.End <= call.End }
			done.judge(slices.ContainsFunc(runs, succeeded), false, "%v", call)
		}
		for _, run := range runs {
			witnesses := slices.DeleteFunc(slices.Clone(told), func(call op) bool { return call.N < run.N || call.End > run.Start })
			best := gone
			for _, call := range witnesses {
				since := span{call.Start, run.Start}
				died := lastSeen[call.Proc] < run.Start && r.forgets(lockSlot(key), since)
				best = min(best, max(goneIf(died), r.fateOf(call.Proc, lockSlot(key), since)))
			}
			once.judgeKept(len(witnesses) == 0, best, "%v came after %v", run, witnesses)
		}
	}
}
