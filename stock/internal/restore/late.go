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
	withdrawn map[int64]bool // by position
	// sold has the orders that withdrawn events had left sold, as those left them.
	sold map[string]string
	// unbooked has the last changes of each thing, as far back as the database lacks them.
	unbooked map[string][]change
}

func newLateEvents() *lateEvents {
	return &lateEvents{withdrawn: map[int64]bool{}, sold: map[string]string{}, unbooked: map[string][]change{}}
}

// A stage is how an order, a SKU or a request stands. It is zero if that does not exist.
type stage struct {
	state  record.State
	detail string
}

var (
	exists = stage{state: "exists"}
	unsold = stage{detail: "unsold"} // an order that was cancelled or has expired
)

// A change is what an event does to one thing.
type change struct {
	from, to stage
	anyway   bool  // the detail of from does not matter
	until    int64 // when Redis may forget the thing, or 0
	position int64
	order    string
}

func (c change) beginsAt(s stage) bool {
	return s == c.from || c.anyway && s.state == c.from.state
}

// see takes the shard's next event. since is the position of the last deletion of the SKU that it names.
func (l *lateEvents) see(e *record.Entry, since int64, retention time.Duration) {
	if !e.Kept && len(l.unbooked) == 0 {
		return
	}
	switch e.Kind {
	case record.KindCreated:
		l.follow(e, e.Subject, change{to: exists})
	case record.KindDeleted:
		l.follow(e, e.Subject, change{from: exists})
	case record.KindSent, record.KindReceived, record.KindDelivered:
		l.follow(e, e.Word+" "+e.Move.Field(e.Kind), change{to: exists})
	case record.KindAdjusted, record.KindCounted, record.KindReturned:
		request := string(e.Kind) + " " + e.Subject + " " + record.Digits(since) + " " + e.RequestID
		l.follow(e, request, change{to: exists, until: e.At.Add(retention).UnixMilli()})
	}
	if e.OrderID != "" {
		l.follow(e, e.Subject, orderChange(e))
	}
}

// follow withdraws the changes that an event has passed over, if it has.
func (l *lateEvents) follow(e *record.Entry, thing string, c change) {
	earlier := l.unbooked[thing]
	if len(earlier) > 0 {
		last := earlier[len(earlier)-1]
		forgotten := c.from == stage{} && last.until != 0 && last.until <= e.At.UnixMilli()
		if !forgotten && !c.beginsAt(last.to) {
			earlier = l.withdraw(thing, earlier, c)
		}
	}
	if !e.Kept {
		delete(l.unbooked, thing)
		return
	}
	c.position = e.Position
	l.unbooked[thing] = append(earlier, c)
}

// withdraw goes back to where a change began, and returns what came before. If there is
// no such place, then events are missing, and none is too many.
func (l *lateEvents) withdraw(thing string, earlier []change, c change) []change {
	for i, fork := range slices.Backward(earlier) {
		if !c.beginsAt(fork.from) {
			continue
		}
		for _, passed := range earlier[i:] {
			l.withdrawn[passed.position] = true
		}
		if last := earlier[len(earlier)-1]; last.to.state == record.Sold {
			l.sold[thing] = last.order
		}
		return earlier[:i]
	}
	return earlier
}

func orderChange(e *record.Entry) change {
	held := func(lines string) stage { return stage{record.Held, lines} }
	sold := func(notYetReturned []record.Line) stage {
		return stage{record.Sold, record.FormatLines(record.Difference(notYetReturned, e.Order.Returned))}
	}
	c := change{to: unsold, until: e.Order.ForgetAt, order: e.RawOrder}
	switch record.States[e.Order.State] {
	case record.Held:
		c.to, c.until = held(record.FormatLines(e.Order.Lines)), 0
	case record.Sold:
		c.to = sold(nil)
	}

	switch e.Kind {
	case record.KindHeld, record.KindBarred:
	case record.KindSold:
		c.anyway = e.Order.State == record.OrderConfirmed // a verdict also sells a hold that has ended
	case record.KindAmended:
		c.from = held(e.RawLines)
	case record.KindReturned:
		c.from, c.anyway = sold(e.Lines), true // two different returns both count
	default:
		c.from = held(record.FormatLines(e.Order.Lines))
		if e.Word == record.WordUndone {
			c.from = sold(nil)
		}
	}
	return c
}
