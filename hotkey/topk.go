package hotkey

import (
	"cmp"
	"slices"
	"strings"
)

// topK keeps the heaviest of the entries that it is offered, without sorting them all.
type topK struct {
	size    int
	entries []Entry
	full    bool // the first size entries are in order, and nothing lighter can get in
}

func (t *topK) offer(e Entry) {
	if t.full && heavierFirst(e, t.entries[t.size-1]) > 0 {
		return
	}
	t.entries = append(t.entries, e)
	if len(t.entries) == 2*t.size {
		slices.SortFunc(t.entries, heavierFirst)
		t.entries, t.full = t.entries[:t.size], true
	}
}

// list returns the entries that it kept, heaviest first.
func (t *topK) list() []Entry {
	slices.SortFunc(t.entries, heavierFirst)
	return slices.Clone(t.entries[:min(t.size, len(t.entries))])
}

func heavierFirst(a, b Entry) int {
	if a.Count != b.Count {
		return cmp.Compare(b.Count, a.Count)
	}
	return strings.Compare(a.Key, b.Key)
}
