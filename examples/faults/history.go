package main

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"
)

// instant is Unix time, from the clock that all the processes and Redis share.
type instant = time.Duration

func now() instant { return instant(time.Now().UnixNano()) }

// span is a stretch of time. A call's span begins before the call and ends after it.
type span struct{ Start, End instant }

func (s span) overlaps(other span) bool { return s.Start <= other.End && other.Start <= s.End }

// op is one call, as its caller saw it. Each workload says what N, M and Items
// mean for its kinds.
type op struct {
	span
	Proc   int    // the application process, counting from 1, or 0 for the parent
	Seq    int64  // numbers the calls of a process
	Kind   string `json:",omitempty"`
	Key    string `json:",omitempty"`
	ID     string `json:",omitempty"`
	Who    string `json:",omitempty"`
	Result string `json:",omitempty"`

	N, M  int64            `json:",omitempty"`
	Inner span             `json:",omitzero"`
	Items map[string]int64 `json:",omitempty"`
}

func (o op) String() string {
	text, _ := json.Marshal(o) // it holds only numbers and strings
	return string(text)
}

// Results that all workloads share.
const (
	ok      = "ok"
	pending = "pending"
	unknown = "unknown" // also of a call whose process was killed
)

// fault is one injection, from its first step to its last. Trouble that outlasts it
// shows in the processes' own reports.
type fault struct {
	span
	Name  string
	Procs []int   `json:",omitempty"` // whom it kept from Redis; none means all
	Slots slotSet `json:",omitempty"` // where it did so

	Mended instant `json:",omitempty"` // when everything worked again

	Forgets bool `json:",omitempty"` // Slots may have lost writes
	Lost    span `json:",omitzero"`  // in which they took writes that were confirmed, and then lost

	Died int `json:",omitempty"` // the process that it killed
	Away int `json:",omitempty"` // the process that it paused or silenced
}

type slotSet []slotRange

var allSlots = slotSet{{First: 0, Last: slotCount - 1}}

func (s slotSet) has(slot uint16) bool {
	return slices.ContainsFunc(s, func(r slotRange) bool { return r.First <= slot && slot <= r.Last })
}

// history is all that happened on one deployment. The checkers read it once the run is over.
type history struct {
	mu     sync.Mutex
	ops    map[string][]op // by kind
	faults []fault
	err    error // that ended the run early
	took   time.Duration
	ended  instant

	database string // the kind that has the books
}

func (h *history) add(ops ...op) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ops == nil {
		h.ops = map[string][]op{}
	}
	for _, o := range ops {
		h.ops[o.Kind] = append(h.ops[o.Kind], o)
	}
}

// of returns the calls of some kinds, in the order of their starts.
func (h *history) of(kinds ...string) []op {
	h.mu.Lock()
	defer h.mu.Unlock()
	var ops []op
	for _, kind := range kinds {
		ops = append(ops, h.ops[kind]...)
	}
	slices.SortStableFunc(ops, func(a, b op) int { return cmp.Compare(a.Start, b.Start) })
	return ops
}

func byKey(ops []op) map[string][]op { return groupBy(ops, func(o op) string { return o.Key }) }

func groupBy(ops []op, key func(op) string) map[string][]op {
	groups := map[string][]op{}
	for _, o := range ops {
		groups[key(o)] = append(groups[key(o)], o)
	}
	return groups
}

// snapshot returns a copy that can be checked while the processes go on reporting.
func (h *history) snapshot() *history {
	h.mu.Lock()
	defer h.mu.Unlock()
	return &history{ops: maps.Clone(h.ops), faults: h.faults}
}

// drop forgets the calls of some kinds.
func (h *history) drop(kinds ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, kind := range kinds {
		delete(h.ops, kind)
	}
}

// anyProc stands for every process.
const anyProc = -1

// unanswered reports whether a process may have gone without Redis's answers about
// a slot during s: by an injected fault, or because the machine was too busy, which
// shows in the process's own reports of one of the given kinds.
func (h *history) unanswered(proc int, slot uint16, s span, reports ...string) bool {
	return h.reported(proc, s, reports...) || slices.ContainsFunc(h.faults, func(f fault) bool {
		killed := f.Died != 0 && (proc == anyProc || proc == f.Died)          // which ends its work on every slot
		unreported := killed && f.overlaps(span{s.Start, s.End + watchEvery}) // its last report died with it
		return unreported || f.overlaps(s) && f.Slots.has(slot) && (proc == anyProc || f.Procs == nil || slices.Contains(f.Procs, proc))
	})
}

func (h *history) reported(proc int, s span, kinds ...string) bool {
	for _, kind := range kinds {
		for i := range h.ops[kind] {
			if o := &h.ops[kind][i]; (proc == anyProc || o.Proc == proc) && o.overlaps(s) {
				return true
			}
		}
	}
	return false
}

// floor tells the greatest number that had been reached before a given time.
type floor struct {
	steps  []step
	sorted bool
}

type step struct {
	at instant
	n  int64
}

func (f *floor) raise(at instant, n int64) { f.steps, f.sorted = append(f.steps, step{at, n}), false }

func (f *floor) before(at instant) int64 {
	if !f.sorted {
		slices.SortFunc(f.steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
		for i := 1; i < len(f.steps); i++ {
			f.steps[i].n = max(f.steps[i].n, f.steps[i-1].n)
		}
		f.sorted = true
	}
	i, _ := slices.BinarySearchFunc(f.steps, at, func(s step, at instant) int { return cmp.Compare(s.at, at) })
	if i == 0 {
		return 0
	}
	return f.steps[i-1].n
}
