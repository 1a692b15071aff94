package main

import (
	"context"
	"errors"
	"runtime"
	"runtime/pprof"
	"strings"
	"time"
)

const (
	// usageOp compares a process with its start. Key says when, N is the goroutines
	// that it has gained, and M the bytes of heap.
	usageOp = "usage"
	// heapSlack allows for what is bounded but starts empty: the local level, the
	// detector's slices, and rueidis's buffers for nodes that it had not used yet.
	heapSlack = 8 << 20
)

type usage struct {
	goroutines, heap int64
	stacks           string
}

// measure leaves out the goroutines that read and write a connection of rueidis's,
// since it starts those when a connection first gets busy. Their buffers count.
func measure() usage {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	var dump strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&dump, 2) // a Builder takes everything
	u := usage{heap: int64(memory.HeapAlloc), stacks: dump.String()}
	for stack := range strings.SplitSeq(u.stacks, "\n\n") {
		if !strings.Contains(stack, "rueidis.(*pipe)._background") {
			u.goroutines++
		}
	}
	return u
}

// leastUsage looks past the goroutines that come and go with heartbeats and polls.
func leastUsage() usage {
	least := measure()
	for range 5 {
		time.Sleep(30 * time.Millisecond)
		if u := measure(); u.goroutines < least.goroutines {
			least = u
		}
	}
	least.stacks = ""
	return least
}

// awaitUsage waits until the process uses no more than it did, and records the difference.
func (a *app) awaitUsage(when string, before usage) {
	ctx, cancel := context.WithTimeout(context.Background(), patience/3)
	defer cancel()
	o := a.call(op{Kind: usageOp, Key: when})
	err := insist(ctx, func() error {
		u := measure()
		if o.N, o.M = u.goroutines-before.goroutines, u.heap-before.heap; o.N > 0 || o.M > heapSlack {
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
		back.judge(o.N <= 0 && o.M <= heapSlack, false, "process %d, %s, has gained %d goroutines and %d bytes: %s", o.Proc, o.Key, o.N, o.M, o.Result)
	}
}
