package restore

import (
	"slices"
	"time"

	"github.com/shopcache/shopcache/stock/internal/record"
)

// lateEvents finds the events of one shard that were handed back too late to be played.
//
// An instance expires a hold, and is frozen. Redis loses that, and is restored without it.
// The hold expires again, and the database books this. Then the instance wakes, and hands its
// own expiry back. With both, the books would get the units twice. The same goes for any call
// that was made again in between.
//
// The database cannot take an event back, so the earlier one gives way. Such an event is known
// by the next one on the same thing, which begins where the earlier one began, not where it ended.
type lateEvents struct {
	retention time.Duration
	withdrawn map[int64]bool // by position
	// owed has the withdrawn events of orders, whose callers were told that they are done.
	owed []record.Entry
	// unbooked has the records of each thing's last events, as far back as the database lacks them.
	unbooked map[string][]string
}

func newLateEvents(retention time.Duration) *lateEvents {
	return &lateEvents{retention: retention, withdrawn: map[int64]bool{}, unbooked: map[string][]string{}}
}

// see takes the shard's next event, and what has been played of the SKU that it names, if any.
func (l *lateEvents) see(e *record.Entry, sku *skuHistory) {
	if !e.Kept && len(l.unbooked) == 0 {
		return
	}
	thing := e.Subject
	switch e.Kind {
	case record.KindRules, record.KindRepaired:
		return
	case record.KindSent, record.KindReceived, record.KindDelivered:
		thing = e.Word + " " + e.Move.Field(e.Kind)
	case record.KindAdjusted, record.KindCounted:
		thing = e.Word + " " + e.Subject + " " + e.RequestID
		if sku != nil && sku.since > 0 { // the ID is free again after a Delete
			thing = record.Digits(sku.since) + " " + thing
		}
	case record.KindDeleted:
		// Only the owner has an event for Create, so elsewhere one deletion follows another.
		if sku.isEmptiedBy(e) {
			delete(l.unbooked, thing)
		}
	}
	l.withdrawBefore(e, thing)
	if e.Kept {
		l.unbooked[thing] = append(l.unbooked[thing], e.Record)
	} else {
		delete(l.unbooked, thing)
	}
}

// withdrawBefore goes back to where an event began, and withdraws what it has passed over.
// If there is no such place, then events are missing, and none is too many.
func (l *lateEvents) withdrawBefore(e *record.Entry, thing string) {
	records := l.unbooked[thing]
	if len(records) == 0 {
		return
	}
	var passed []record.Entry
	next, sold := l.changeOf(e), false
	for i, raw := range slices.Backward(records) {
		earlier, _ := record.ParseEntry(raw) // it has been read before
		c := l.changeOf(&earlier)
		if len(passed) == 0 {
			forgotten := c.until != 0 && c.until <= e.At.UnixMilli()
			if next.beginsAt(c.to) || forgotten && next.beginsAt(stage{}) {
				return
			}
			sold = c.to.state == record.Sold
		}
		passed = append(passed, earlier)
		if !next.beginsAt(c.from) {
			continue
		}
		// An order that was placed again after it had ended is a new promise to its buyer.
		owed := e.OrderID != "" && (sold || c.from != stage{})
		for _, p := range slices.Backward(passed) {
			l.withdrawn[p.Position] = true
			if owed {
				l.owed = append(l.owed, p)
			}
		}
		l.unbooked[thing] = records[:i]
		return
	}
}

// A stage is how an order, a SKU or a request stands. It is zero if that does not exist.
type stage struct {
	state record.State
	lines string // that are held, or have been returned
}

var (
	exists = stage{state: "exists"}
	unsold = stage{state: "unsold"} // an order that was cancelled or has expired
)

// A change is what an event does to its thing.
type change struct {
	from, to stage
	retaken  bool  // it is a verdict's sale, which also follows a hold that has ended
	until    int64 // when Redis may forget the thing, or 0
}

func (c change) beginsAt(s stage) bool { return s == c.from || c.retaken && s == unsold }

func (l *lateEvents) changeOf(e *record.Entry) change {
	switch {
	case e.OrderID != "":
		return orderChange(e)
	case e.Kind == record.KindDeleted:
		return change{from: exists}
	case e.Kind == record.KindAdjusted, e.Kind == record.KindCounted:
		return change{to: exists, until: e.At.Add(l.retention).UnixMilli()}
	}
	return change{to: exists}
}

func orderChange(e *record.Entry) change {
	held := stage{record.Held, record.FormatLines(e.Order.Lines)}
	soldBefore := func(returned []record.Line) stage {
		return stage{record.Sold, record.FormatLines(record.Difference(returned, e.Order.Returned))}
	}
	c := change{from: held, to: unsold, until: e.Order.ForgetAt}
	switch record.States[e.Order.State] {
	case record.Held:
		c.to, c.until = held, 0
	case record.Sold:
		c.to = soldBefore(nil)
	}

	switch {
	case e.Kind == record.KindHeld, e.Kind == record.KindBarred, e.Kind == record.KindSold:
		c.from, c.retaken = stage{}, e.Order.State == record.OrderConfirmed
	case e.Kind == record.KindAmended:
		c.from.lines = e.RawLines
	case e.Kind == record.KindReturned:
		c.from = soldBefore(e.Lines)
	case e.Word == record.WordUndone:
		c.from = soldBefore(nil)
	}
	return c
}
