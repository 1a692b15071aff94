package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

// examples is how many violations of one promise are spelled out.
const examples = 3

// tally counts the cases of one promise.
type tally struct {
	promise, unit string

	checked  int // it held, or should have
	violated int // those among them in which it did not
	excused  int // it did not hold, and neither did a condition that it states
	// unwitnessed counts those that did not hold because a lost write was not handed back in time.
	unwitnessed [gone + 1]int
	examples    []string
}

// judge counts one case. The format and its arguments describe a violation.
func (t *tally) judge(held, excused bool, format string, args ...any) {
	if !held && excused {
		t.excused++
		return
	}
	t.checked++
	if !held {
		if t.violated++; t.violated <= examples {
			t.examples = append(t.examples, fmt.Sprintf(format, args...))
		}
	}
}

// judgeKept is judge for a case that rests on Redis keeping writes, or on their witness handing them back.
func (t *tally) judgeKept(held bool, witness fate, format string, args ...any) {
	if !held && witness != present {
		t.unwitnessed[witness]++
		return
	}
	t.judge(held, false, format, args...)
}

// report is the verdict on one deployment's history.
type report struct {
	*history
	deployment string
	tallies    []*tally
}

// workloads are the checkers of what the packages answered.
var workloads = []func(*report){
	checkCache, checkTags, checkOutbox, checkBloom, checkLock, checkShares, checkJobs, checkHotkey, checkStock, checkCart,
	checkBudgets, checkBlocks, checkRoom,
}

func check(deployment string, h *history) *report {
	r := checkWorkloads(h)
	r.deployment = deployment
	checkRecovery(r)
	return r
}

func checkWorkloads(h *history) *report {
	r := &report{history: h}
	for _, checker := range workloads {
		checker(r)
	}
	return r
}

// unchecked returns the promises that no case has put to the test.
func (r *report) unchecked() (promises []string) {
	for _, t := range r.tallies {
		if t.checked == 0 {
			promises = append(promises, t.promise)
		}
	}
	return promises
}

// foundLosses counts the times that an instance found writes of its own gone.
func (r *report) foundLosses() (n int) {
	for _, line := range r.ops[logged] {
		if strings.Contains(line.Result, "Redis has lost writes") {
			n++
		}
	}
	return n
}

// promise adds a row to the report. unit names what its counts count.
func (r *report) promise(promise, unit string) *tally {
	t := &tally{promise: promise, unit: unit}
	r.tallies = append(r.tallies, t)
	return t
}

func (r *report) print(w io.Writer) {
	counts := map[string]int{}
	for _, f := range r.faults {
		counts[f.Name]++
	}
	var injected []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		injected = append(injected, fmt.Sprintf("%s %d", name, counts[name]))
	}
	fmt.Fprintf(w, "\n### On %s\n\n%d faults in %s: %s.\n\n", r.deployment, len(r.faults), r.took.Round(time.Second), strings.Join(injected, ", "))
	fmt.Fprintf(w, "Instances found writes of theirs gone %d times. The books were in %s.\n\n", r.foundLosses(), r.database)
	fmt.Fprintln(w, "| Promise | Counts | Checked | Violated | Outside its conditions | Witness late | No witness |\n|---|---|--:|--:|--:|--:|--:|")
	for _, t := range r.tallies {
		fmt.Fprintf(w, "| %s | %s | %d | %d | %d | %d | %d |\n", t.promise, t.unit, t.checked, t.violated, t.excused, t.unwitnessed[late], t.unwitnessed[gone])
	}
}

// verdict fails a run that broke off, violated a promise or left one unchecked.
func (r *report) verdict() error {
	var failures []error
	if r.err != nil {
		failures = append(failures, fmt.Errorf("%s: the run broke off: %w", r.deployment, r.err))
	}
	for _, t := range r.tallies {
		if t.violated > 0 {
			failures = append(failures, fmt.Errorf("%s: %q was violated %d times, as in:\n\t%s",
				r.deployment, t.promise, t.violated, strings.Join(t.examples, "\n\t")))
		} else if t.checked == 0 && r.err == nil {
			failures = append(failures, fmt.Errorf("%s: %q was never checked", r.deployment, t.promise))
		}
	}
	return errors.Join(failures...)
}
