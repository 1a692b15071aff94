package main

import "slices"

// fate is what became of the witness of a write that Redis lost.
type fate int

const (
	present fate = iota // or nothing was lost; it excuses nothing
	// late means that it was paused or silenced while the others called the roll. They cannot
	// tell it from a dead one, and go on. It hands its writes back when they may have acted.
	late
	gone // it died before the loss was mended, or it never got the write's reply
)

// fateOf tells what became of a process whose writes to a slot during s were lost.
func (h *history) fateOf(proc int, slot uint16, s span) (worst fate) {
	is := func(other int) bool { return other != 0 && (proc == anyProc || proc == other) }
	for _, loss := range h.faults {
		if loss.Lost.End == 0 || !loss.Slots.has(slot) || !loss.Lost.overlaps(s) {
			continue
		}
		mended := max(loss.End, loss.Mended)
		for _, f := range h.faults {
			switch {
			case is(f.Died) && f.overlaps(span{loss.Lost.Start, mended}):
				return gone
			case is(f.Away) && f.Slots.has(slot) && f.overlaps(span{loss.Lost.End, mended}):
				worst = late
			}
		}
	}
	return worst
}

// orphaned reports whether Redis lost what a process wrote to a slot during s, and the process died with it.
func (h *history) orphaned(proc int, slot uint16, s span) bool {
	return h.fateOf(proc, slot, s) == gone
}

// goneIf is the fate of a witness that is either gone or present.
func goneIf(orphaned bool) fate {
	if orphaned {
		return gone
	}
	return present
}

// lost reports whether Redis had lost, by some time, what was written to a slot during s.
func (h *history) lost(slot uint16, s span, by instant) bool {
	return slices.ContainsFunc(h.faults, func(f fault) bool { return f.Slots.has(slot) && f.Lost.overlaps(s) && f.Lost.End <= by })
}

// mending reports whether what was written to a slot during s was lost, and not yet mended, at some time.
func (h *history) mending(slot uint16, s span, at instant) bool {
	return slices.ContainsFunc(h.faults, func(f fault) bool {
		return f.Slots.has(slot) && f.Lost.overlaps(s) && f.Lost.End <= at && at < f.Mended
	})
}

// forgets reports whether a fault during s may have made a slot lose writes.
func (h *history) forgets(slot uint16, s span) bool {
	return slices.ContainsFunc(h.faults, func(f fault) bool { return f.Forgets && f.Slots.has(slot) && f.overlaps(s) })
}
