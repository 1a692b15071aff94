package main

import (
	"context"
	"errors"
	"path"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

const (
	// usageOp compares a process with its start. Key says when, N is the goroutines
	// that it has gained, Items says which, and M is the bytes of heap beyond what its tails may take.
	usageOp        = "usage"
	atRest, closed = "at rest", "closed"
	// heapSlack allows for what is bounded but starts empty: the local level, the
	// detector's slices, and rueidis's buffers for nodes that it had not used yet.
	heapSlack = 8 << 20
	// Instances keep their latest writes to hand them back. At this workload's rate those
	// grow by up to tailGrowth bytes a second, until they reach the library's limits.
	tailGrowth, tailLimit = 16 << 10, 128 << 20
)

type usage struct {
	goroutines, heap int64
	// spare is those of the goroutines that wait for work in the library. Polls take
	// turns on them, so after a burst more stay than a quiet start ever made.
	spare  int64
	jobs   map[string]int64 // the goroutines, by jobOf
	stacks string
}

// measure leaves out the goroutines that the drivers keep for an open connection. rueidis starts
// two when it first gets busy, and pgx one when a write is slow. Their buffers count.
func measure() usage {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	var dump strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&dump, 2) // a Builder takes everything
	return usageOf(dump.String(), int64(memory.HeapAlloc))
}

func usageOf(stacks string, heap int64) usage {
	u := usage{heap: heap, stacks: stacks, jobs: map[string]int64{}}
	for stack := range strings.SplitSeq(stacks, "\n\n") {
		if !strings.Contains(stack, "rueidis.(*pipe)._background") && !strings.Contains(stack, "bgreader.(*BGReader).bgRead") {
			u.goroutines++
			u.jobs[jobOf(stack)]++
		}
		_, frames, _ := strings.Cut(stack, "\n")
		if top, _, _ := strings.Cut(frames, "\n"); strings.Contains(top, "service.(*Pool).work(") {
			u.spare++
		}
	}
	return u
}

// jobOf names a goroutine by its outermost function that is not plumbing.
func jobOf(stack string) string {
	job := "a spare"
	for _, call := range calls.FindAllStringSubmatch(stack, -1) {
		if name := path.Base(call[1]); !strings.HasPrefix(name, "service.") && !strings.HasPrefix(name, "sync.") {
			job = name
		}
	}
	return job
}

var calls = regexp.MustCompile(`(?m)^(\S+)\(.*\)$`)

// newJobs returns the jobs that have more goroutines than they had, and how many more.
func (u usage) newJobs(before usage) map[string]int64 {
	more := map[string]int64{}
	for job, n := range u.jobs {
		if n > before.jobs[job] {
			more[job] = n - before.jobs[job]
		}
	}
	return more
}

// gained counts new goroutines. Spare ones count only after Close.
func (u usage) gained(before usage, afterClose bool) int64 {
	if afterClose {
		return u.goroutines - before.goroutines
	}
	return u.goroutines - u.spare - (before.goroutines - before.spare)
}

// usualUsage is the median of some samples. The first can lack the sweepers, which start
// late, and others have the goroutines that come and go with heartbeats and polls.
func usualUsage() usage {
	samples := make([]usage, 21)
	for i := range samples {
		time.Sleep(50 * time.Millisecond)
		samples[i] = measure()
		samples[i].stacks = ""
	}
	slices.SortFunc(samples, func(a, b usage) int { return int(a.gained(b, false)) })
	return samples[len(samples)/2]
}

// awaitUsage waits until the process uses no more than it did, and records the difference.
func (a *app) awaitUsage(when string, before usage) {
	ctx, cancel := context.WithTimeout(context.Background(), patience/3)
	defer cancel()
	o := a.call(op{Kind: usageOp, Key: when})
	if when == atRest {
		before.heap += min(int64(time.Since(a.began).Seconds())*tailGrowth, tailLimit)
	}
	err := insist(ctx, func() error {
		u := measure()
		o.Items = u.newJobs(before)
		if o.N, o.M = u.gained(before, when == closed), u.heap-before.heap; o.N > 0 || o.M > heapSlack {
			return errors.New(u.stacks)
		}
		return nil
	})
	a.end(o, outcome(err, nil))
}

func checkRecovery(r *report) {
	works := r.promise("Everything works again after each fault, with no restart", "probes")
	for _, o := range r.of(orderRecover, orderClose) {
		works.judge(o.Result == ok, false, "%v", o)
	}
	back := r.promise("Goroutines and memory are back, at rest and after Close", "measurements")
	for _, o := range r.of(usageOp) {
		back.judge(o.N <= 0 && o.M <= heapSlack, false,
			"process %d, %s, has gained %d goroutines (%v) and %d bytes; -keep saves its stacks", o.Proc, o.Key, o.N, o.Items, o.M)
	}
}
