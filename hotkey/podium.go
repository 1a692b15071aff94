package hotkey

import (
	"cmp"
	"slices"
	"strings"
)

// podium keeps the heaviest of the entries that it is offered, without sorting them all.
type podium struct {
	size    int
	entries []Entry
	full    bool // the first size entries are in order, and nothing lighter can win
}

func (p *podium) offer(e Entry) {
	if p.full && heavierFirst(e, p.entries[p.size-1]) > 0 {
		return
	}
	if p.entries = append(p.entries, e); len(p.entries) == 2*p.size {
		slices.SortFunc(p.entries, heavierFirst)
		p.entries, p.full = p.entries[:p.size], true
	}
}

// list returns the winners, heaviest first.
func (p *podium) list() []Entry {
	slices.SortFunc(p.entries, heavierFirst)
	return slices.Clone(p.entries[:min(p.size, len(p.entries))])
}

func heavierFirst(a, b Entry) int {
	if a.Count != b.Count {
		return cmp.Compare(b.Count, a.Count)
	}
	return strings.Compare(a.Key, b.Key)
}
