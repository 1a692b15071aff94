package hotkey

import (
	"slices"

	"github.com/shopcache/shopcache/internal/service"
)

// announce calls OnHot and OnCool for the difference between what it has told and
// the latest verdict, so a slow callback needs no queue and holds up no counting.
func (d *Detector) announce() {
	told := map[string]bool{}
	onHot, onCool := d.guard("OnHot", d.cfg.OnHot), d.guard("OnCool", d.cfg.OnCool)
	for {
		select {
		case <-d.changed:
		case <-d.svc.Closing.Done():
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
		tell(onCool, cooled)
		tell(onHot, heated)
	}
}

func tell(callback func(Entry), entries []Entry) {
	slices.SortFunc(entries, heavierFirst)
	for _, e := range entries {
		callback(e)
	}
}

// guard returns a callback that logs its panics, and does nothing once Close has begun.
func (d *Detector) guard(name string, callback func(Entry)) func(Entry) {
	trouble := service.Trouble{Logger: d.logger, Begins: name + " panicked", Ends: name + " works again"}
	return func(e Entry) {
		if callback == nil || d.svc.Closing.Err() != nil {
			return
		}
		var err error
		defer func() { trouble.Note(d.svc.Closing, err) }()
		defer service.Recover(&err, name)
		callback(e)
	}
}
