package hotkey

const (
	// sliceKeys is how many keys of each slice this instance remembers.
	sliceKeys = 2048
	// topKeys is how many keys Top can list.
	topKeys = 1000
)

// window is this instance's counts for the last slices.
type window struct {
	length int64 // in slices
	slices []countedSlice
	totals map[string]int64
}

type countedSlice struct {
	number  int64
	entries []Entry
}

// slide adds a slice, and drops those outside the window that ends with last.
func (w *window) slide(s countedSlice, last int64) {
	w.slices = append(w.slices, s)
	for _, e := range s.entries {
		w.totals[e.Key] += e.Count
	}
	for len(w.slices) > 0 && w.slices[0].number <= last-w.length {
		for _, e := range w.slices[0].entries {
			w.totals[e.Key] -= e.Count
			if w.totals[e.Key] == 0 {
				delete(w.totals, e.Key)
			}
		}
		w.slices[0], w.slices = countedSlice{}, w.slices[1:]
	}
}

// verdict is what a Detector answers with until the next slice. It does not change.
type verdict struct {
	top    []Entry
	hot    map[string]int64
	cooled map[string]int64 // the counts of keys that were hot before
}

// judge takes the higher of the local count and the fleet's: neither is too high.
func (w *window) judge(fleet map[string]int64, before *verdict, threshold int64) *verdict {
	v := &verdict{hot: map[string]int64{}, cooled: map[string]int64{}}
	top := topK{size: topKeys}
	weigh := func(e Entry) {
		top.offer(e)
		_, wasHot := before.hot[e.Key]
		switch {
		case e.Count >= threshold || wasHot && 4*e.Count >= 3*threshold:
			v.hot[e.Key] = e.Count
		case wasHot:
			v.cooled[e.Key] = e.Count
		}
	}
	for key, count := range w.totals {
		weigh(Entry{key, max(count, fleet[key])})
	}
	for key, count := range fleet {
		if w.totals[key] == 0 {
			weigh(Entry{key, count})
		}
	}
	v.top = top.list()
	return v
}
