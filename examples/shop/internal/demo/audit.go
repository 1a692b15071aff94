package demo

import (
	"fmt"
	"sync"
	"time"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
)

// audit finds old prices from the clients' side. A price is old if a change
// with a higher revision had been answered before the read was sent. A read
// that overlaps a change may see either price.
type audit struct {
	mu      sync.Mutex
	changes map[int64][]change // by product
	tally
}

type change struct {
	instance int
	revision int64
	finished time.Time
	settled  bool
}

type read struct {
	instance int
	strict   bool
	began    time.Time
}

// tally is an audit's result. It is read when the traffic has ended.
type tally struct {
	// Reads of a product whose price had been changed, by where that was done.
	own, strict, other readCount
	// longestLag is the most that a plain read with an old price began after the
	// change on another instance.
	longestLag time.Duration
	unsettled  int
}

type readCount struct {
	all, old int
}

func (c *readCount) add(applies, old bool) {
	if applies {
		c.all++
	}
	if old {
		c.old++
	}
}

func (c readCount) String() string {
	return fmt.Sprintf("%s old in %s reads", report.Count(c.old), report.Count(c.all))
}

func (a *audit) record(id int64, c change) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.changes[id] = append(a.changes[id], c)
	if !c.settled {
		a.unsettled++
	}
}

func (a *audit) check(r read, product bakery.Product) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var changedHere, oldHere, changedElsewhere, oldElsewhere bool
	for _, c := range a.changes[product.ID] {
		old := product.Revision < c.revision
		switch {
		case !c.finished.Before(r.began):
		case c.instance == r.instance:
			changedHere, oldHere = true, oldHere || old
		case c.settled:
			changedElsewhere, oldElsewhere = true, oldElsewhere || old
			if old && !r.strict {
				a.longestLag = max(a.longestLag, r.began.Sub(c.finished))
			}
		}
	}
	if r.strict {
		a.strict.add(changedHere || changedElsewhere, oldHere || oldElsewhere)
		return
	}
	a.own.add(changedHere, oldHere)
	a.other.add(changedElsewhere, oldElsewhere)
}

// old is the number of old prices seen, permitted or not.
func (t tally) old() int { return t.own.old + t.strict.old + t.other.old }

func (t tally) promises() []report.Promise {
	lag := t.other.String()
	if t.other.old > 0 {
		lag += ", up to " + report.Millis(t.longestLag) + " behind"
	}
	return []report.Promise{
		{Claim: "an instance sees its own changes", Evidence: t.own.String(), Kept: t.own.old == 0},
		{Claim: "a Strict read sees every change", Evidence: t.strict.String(), Kept: t.strict.old == 0},
		{
			Claim:    fmt.Sprintf("the other instance follows within %v", bakery.LocalTTL),
			Evidence: lag,
			Kept:     t.longestLag <= bakery.LocalTTL,
		},
	}
}

func (t tally) notes() []string {
	if t.unsettled == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Redis did not take %s changes in time; those bind only their own instance.", report.Count(t.unsettled))}
}
