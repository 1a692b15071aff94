package roll

import (
	"cmp"
	"slices"
)

// memoOverhead is about what a memo takes beside its text.
const memoOverhead = 48

// tail is the latest memos, each with the count of its batch. Batches finish in any
// order, so the counts only mostly rise.
type tail struct {
	limit   int
	memos   []memo
	bytes   int
	dropped int64 // the highest count that has fallen off
}

type memo struct {
	count int64
	text  string
}

func (t *tail) add(count int64, text string) {
	t.memos = append(t.memos, memo{count, text})
	t.bytes += len(text) + memoOverhead
	for t.bytes > t.limit {
		oldest := t.memos[0]
		t.memos[0] = memo{}
		t.memos = t.memos[1:]
		t.bytes -= len(oldest.text) + memoOverhead
		t.dropped = max(t.dropped, oldest.count)
	}
}

// cut forgets the memos of the batches past a count.
func (t *tail) cut(count int64) {
	t.memos = slices.DeleteFunc(t.memos, func(m memo) bool {
		if m.count > count {
			t.bytes -= len(m.text) + memoOverhead
		}
		return m.count > count
	})
}

// after returns the memos of the batches past a count, in the order in which Redis ran them.
func (t *tail) after(count int64) (texts []string, whole bool) {
	var lost []memo
	for _, m := range t.memos {
		if m.count > count {
			lost = append(lost, m)
		}
	}
	slices.SortStableFunc(lost, func(a, b memo) int { return cmp.Compare(a.count, b.count) })
	for _, m := range lost {
		texts = append(texts, m.text)
	}
	return texts, t.dropped <= count
}
