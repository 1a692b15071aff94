package audit

import (
	"cmp"
	"slices"
)

const maxListed = 20

// findings keeps the worst of each Kind, and counts the rest.
type findings struct {
	worst    map[Kind][]weighed
	unlisted map[Kind]int64
}

type weighed struct {
	Finding
	weight int64 // orders findings of one Kind, greatest first
}

// urgency puts what is repaired last, so that it never displaces what is not.
func (w weighed) urgency() int {
	switch {
	case w.Repaired:
		return 2
	case w.Serious:
		return 0
	}
	return 1
}

func worstFirst(a, b weighed) int {
	return cmp.Or(cmp.Compare(a.urgency(), b.urgency()), cmp.Compare(a.Kind, b.Kind), cmp.Compare(b.weight, a.weight),
		cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Node, b.Node))
}

func (f *findings) add(finding Finding, weight int64) {
	if f.worst == nil {
		f.worst, f.unlisted = map[Kind][]weighed{}, map[Kind]int64{}
	}
	w, list := weighed{finding, weight}, f.worst[finding.Kind]
	at, again := slices.BinarySearchFunc(list, w, worstFirst)
	if again { // SCAN may return a key twice
		return
	}
	list = slices.Insert(list, at, w)
	if len(list) > maxListed {
		list = list[:maxListed]
		f.unlisted[w.Kind]++
	}
	f.worst[w.Kind] = list
}

func (f *findings) list() ([]Finding, map[Kind]int64) {
	var all []weighed
	for _, list := range f.worst {
		all = append(all, list...)
	}
	slices.SortFunc(all, worstFirst)
	listed := make([]Finding, len(all))
	for i, w := range all {
		listed[i] = w.Finding
	}
	return listed, f.unlisted
}
