package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/shopcache/shopcache/examples/bench/harness"
)

const (
	lockGoroutines = 64
	rivals         = 8

	// evenness is the acquisitions of the goroutine that had the fewest, over those of the one that had the most.
	evenness harness.Metric = "least ÷ greatest share"
	// handedOn is the acquisitions that were not by the goroutine that had just released.
	handedOn harness.Metric = "% to another goroutine"
)

var errTwoHolders = errors.New("a lock had two holders")

// A lockClient is one side's locks, on a Redis client of their own.
type lockClient struct {
	acquire func(key string) (release func() error, err error)
	// refuses tries once for a lock, and reports whether it was found taken.
	refuses func(key string) (bool, error)
}

type (
	lockOpener func(*harness.Turn) (lockClient, error)
	lockWork   func(*harness.Turn, [2]lockClient) (harness.Figures, error)
)

func lockRows() []harness.Row {
	sides := func(work lockWork, wait rueidislockWait, overRueidislock harness.Bound) []harness.Side {
		return []harness.Side{
			lockSide("shopcache", openLocker, work, harness.Bound{}),
			lockSide("rueidislock, majority 1", wait.open, work, overRueidislock),
			lockSide("redislock, 1 ms retry", openRedislock, work, harness.Bound{}),
			lockSide("redsync, 1 ms retry", openRedsync, work, harness.Bound{}),
		}
	}
	return []harness.Row{
		throughputRow("lock: uncontended, 64 goroutines", sides(lockAlone, waitOnce, harness.AtLeast(0.9))),
		{
			Name:   "lock: hand-offs, 8 goroutines, 2 clients",
			Metric: harness.Rate,
			Also:   []harness.Metric{evenness, handedOn, harness.P99},
			Limits: map[harness.Metric]harness.Bound{evenness: harness.AtLeast(0.9)},
			Sides:  sides(takeTurns, waitAndRestart, harness.AtLeast(1.25)),
		},
	}
}

func lockSide(name string, open lockOpener, work lockWork, target harness.Bound) harness.Side {
	return harness.Side{Name: name, Target: target, Run: func(t *harness.Turn) (_ harness.Figures, err error) {
		var clients [2]lockClient
		for i := range clients {
			if clients[i], err = open(t); err != nil {
				return nil, err
			}
		}
		if err := checkExclusion(clients[0], clients[1]); err != nil {
			return nil, fmt.Errorf("check exclusion: %w", err)
		}
		return work(t, clients)
	}}
}

func checkExclusion(holder, rival lockClient) error {
	release, err := holder.acquire("probe")
	if err != nil {
		return err
	}
	refused, err := rival.refuses("probe")
	if err == nil && !refused {
		err = errTwoHolders
	}
	return errors.Join(err, release())
}

// lockAlone has each goroutine acquire and release a key of its own.
func lockAlone(t *harness.Turn, clients [2]lockClient) (harness.Figures, error) {
	var keys [lockGoroutines]string
	for i := range keys {
		keys[i] = "job-" + strconv.Itoa(i)
	}
	figures, _, err := t.Drive(harness.Load{Goroutines: len(keys), Latency: true, Op: func(n int) error {
		release, err := clients[0].acquire(keys[n%len(keys)])
		if err != nil {
			return err
		}
		return release()
	}})
	return figures, err
}

// takeTurns has all goroutines want one key. A holder works for one Redis round
// trip, which is long enough for a second holder to show. The shares include the warm-up.
func takeTurns(t *harness.Turn, clients [2]lockClient) (harness.Figures, error) {
	var shares [rivals]int
	var holders, last, changes atomic.Int64
	admin := t.Admin()
	figures, calls, err := t.Drive(harness.Load{Goroutines: rivals, Latency: true, Op: func(n int) error {
		me := n % rivals
		release, err := clients[me%len(clients)].acquire("job")
		if err != nil {
			return err
		}
		if holders.Add(1) > 1 {
			return errors.Join(errTwoHolders, release())
		}
		shares[me]++
		if last.Swap(int64(me)) != int64(me) {
			changes.Add(1)
		}
		err = admin.Do(t.Context(), admin.B().Ping().Build()).Error()
		holders.Add(-1)
		return errors.Join(err, release())
	}})
	if err != nil {
		return nil, err
	}
	figures[evenness] = float64(slices.Min(shares[:])) / float64(slices.Max(shares[:]))
	figures[handedOn] = 100 * float64(changes.Load()) / float64(calls)
	return figures, nil
}
