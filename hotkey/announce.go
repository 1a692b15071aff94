package hotkey

import (
	"fmt"
	"slices"
)

// announce calls OnHot and OnCool for the difference between what it has told and
// the latest verdict, so a slow callback needs no queue and holds up no counting.
func (d *Detector) announce() {
	told := map[string]bool{}
	for {
		select {
		case <-d.changed:
		case <-d.closing.Done():
			return
		}
		v := d.verdict.Load()
		var cooled, heated []Entry
		for key := range told {
			if _, hot := v.hot[key]; !hot {
				delete(told, key)
				cooled = append(cooled, Entry{key, v.cooled[key]})
			}
		}
		for key, count := range v.hot {
			if !told[key] {
				told[key] = true
				heated = append(heated, Entry{key, count})
			}
		}
		d.tell(d.cfg.OnCool, cooled)
		d.tell(d.cfg.OnHot, heated)
	}
}

func (d *Detector) tell(callback func(Entry), entries []Entry) {
	slices.SortFunc(entries, heavierFirst)
	for _, e := range entries {
		d.call(callback, e)
	}
}

func (d *Detector) call(callback func(Entry), e Entry) {
	if callback == nil || d.closing.Err() != nil {
		return
	}
	defer func() {
		if r := recover(); r != nil {
			d.logger.Error("a callback panicked", "panic", fmt.Sprint(r))
		}
	}()
	callback(e)
}
