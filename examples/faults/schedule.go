package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// calm is the time between a recovery and the next fault.
	calm = 1500 * time.Millisecond
	// A second fault begins from lead before the first to lag after it.
	lead, lag = time.Second, 3 * time.Second
)

// strike is one fault under way. Its record starts out as touching the target's slots
// for all processes, and the injector corrects that.
type strike struct {
	*run
	fault
	target pair
	victim int // the index of a process that no other strike has
	random *rand.Rand
}

// injectAll goes through the faults in a random order, again and again.
//
// Faults overlap in two ways. Most are joined by a fault of a process or of its links.
// And some are followed by the next as soon as Redis has its replicas again, while the
// processes are still mending.
func (r *run) injectAll(p plan) error {
	names := slices.DeleteFunc(slices.Clone(p.faults), func(name string) bool { return name == "move-slot" && r.name != onCluster })
	seconds := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(processFaults, name) })
	time.Sleep(calm)
	for i, began := 0, time.Now(); len(names) > 0 && (i < len(names) || time.Since(began) < p.duration); i++ {
		if i%len(names) == 0 {
			r.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		}
		round := []string{names[i%len(names)]}
		if len(seconds) > 0 && r.random.IntN(4) > 0 {
			round = append(round, seconds[r.random.IntN(len(seconds))])
		}
		err := r.inject(round)
		if err == nil && r.random.IntN(4) > 0 {
			err = r.awaitRecovery()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", strings.Join(round, " with "), err)
		}
	}
	return r.awaitRecovery()
}

// inject causes one or two faults at once, ends them, and waits until Redis has settled.
func (r *run) inject(names []string) error {
	pairs, err := r.settledPairs()
	if err != nil {
		return err
	}
	target, victims := pairs[r.random.IntN(len(pairs))], r.pickVictims(names)
	offset := time.Duration(r.random.Int64N(int64(lead+lag))) - lead
	delays := []time.Duration{-offset, offset}

	strikes, failures := make([]*strike, len(names)), make([]error, len(names))
	var striking sync.WaitGroup
	for i, name := range names {
		s := &strike{run: r, target: target, victim: victims[i], random: rand.New(rand.NewPCG(r.random.Uint64(), 0))}
		strikes[i] = s
		striking.Go(func() {
			time.Sleep(delays[i])
			s.fault = fault{Name: name, span: span{Start: now()}, Slots: target.slots}
			failures[i] = injectors[name](s)
			s.End = now()
		})
	}
	striking.Wait()
	for _, s := range strikes {
		r.faults = append(r.faults, s.fault)
	}
	progress(r.name, "%s", strings.Join(names, " with "))
	if err := errors.Join(failures...); err != nil {
		return err
	}
	_, err = r.settledPairs()
	return err
}

// pickVictims gives each fault a process of its own. None kills the first process,
// whose goroutines and memory then tell of the whole run.
func (r *run) pickVictims(names []string) []int {
	for {
		victims := r.random.Perm(processes)
		if i := slices.Index(victims, 0); i >= len(names) || !strings.HasPrefix(names[i], "kill-") {
			return victims
		}
	}
}

// awaitRecovery waits until everything works in every process, and lets it work for a while.
func (r *run) awaitRecovery() error {
	began := now()
	err := r.tell(orderRecover)
	r.recovered = now()
	for i := len(r.faults) - 1; i >= 0 && r.faults[i].Mended == 0; i-- {
		r.faults[i].Mended = r.recovered
	}
	progress(r.name, "recovery took %.1f s", (r.recovered - began).Seconds())
	time.Sleep(calm)
	return err
}
