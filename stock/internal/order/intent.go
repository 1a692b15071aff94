package order

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// verb names a call on an order that should exist.
type verb int

const (
	verbLookup verb = iota
	verbConfirm
	verbCancel
	verbExtend
	verbReturn
	verbExpire
	verbPin
	verbVerdict
)

// intent is such a call, without the name of its order.
type intent struct {
	verb      verb
	retention int64 // in milliseconds
	extension int64 // likewise

	// These describe a return.
	requestID, lines string
	restock          bool

	// These describe a verdict.
	verdict record.State
	hold    string // the record of the hold that it was given on
	retake  bool   // the units of a hold that Redis has lost may be taken again
}

// Decide holds all the rules of an order's life after it was placed.
func (in intent) Decide(stored shard.Stored) shard.Decision {
	order, forgetAt := stored.Order, stored.Now+in.retention
	held, deducted := order.State == record.OrderHeld, order.State == record.OrderDeducted

	switch {
	case in.verb == verbVerdict:
		return in.carry(stored)
	case order.Overdue(stored.Now):
		// Whoever meets an overdue hold ends it, so no answer depends on the sweeper.
		d := finish(order, record.OrderExpired, record.WordExpired, forgetAt)
		d.Again, d.Step.Late = in.verb != verbExpire, true
		return d
	case in.verb == verbPin && held && order.Pin == "":
		order.Pin = record.PinOpen
		return done(&record.Step{Word: record.WordPinned, After: order})
	case in.verb == verbCancel && order.Pin != "" && !order.Contested(stored.Now):
		order.Pin = record.PinCancel
		d := done(&record.Step{Word: record.WordPinned, After: order})
		d.Reply.Word = shard.ReplyPinned
		return d
	case in.awaitsVerdict(stored):
		return shard.Decision{Reply: shard.Reply{Word: shard.ReplyPinned, Order: order}}
	case in.verb == verbReturn && stored.Request != "":
		if stored.Request != record.ReturnRequest(in.restock, in.lines) {
			return shard.Decision{Err: fmt.Errorf("%w: the return's ID was used for another request", fault.ErrConflict)}
		}
		return shard.Decision{Reply: shard.Reply{Word: shard.ReplyRepeat, Order: order}}
	case in.verb == verbReturn && record.States[order.State] == record.Sold:
		return in.takeBack(order)
	case in.verb == verbConfirm && held:
		return finish(order, record.OrderConfirmed, record.WordConfirmed, forgetAt)
	case in.verb == verbCancel && held:
		return finish(order, record.OrderCancelled, record.WordCancelled, forgetAt)
	case in.verb == verbCancel && deducted:
		return finish(order, record.OrderCancelled, record.WordUndone, order.ForgetAt)
	case in.verb == verbCancel && order.State == "":
		// The order may still be on its way. This marker will refuse it.
		return finish(record.Order{Position: stored.Now * 1000, Marks: "-"}, record.OrderCancelled, record.WordCancelled, forgetAt)
	case in.verb == verbExtend && held && stored.Now+in.extension > order.Deadline:
		order.Deadline = stored.Now + in.extension
		return done(&record.Step{Word: record.WordExtended, After: order})
	}

	// Only a rival sweeper or damage leaves a deadline without its hold, and damage must not block the sweep.
	d := shard.Decision{Reply: shard.Reply{Word: shard.ReplyFound, Order: order}, Unlist: in.verb == verbExpire && !held}
	if order.State == "" {
		d.Err = fault.ErrUnknownOrder
	}
	return d
}

// awaitsVerdict reports whether the call's answer is the database's to give.
//
// Until a pinned hold is contested, no verdict against it can exist. So Confirm may sell
// it and Extend may prolong it, whatever becomes of the transaction. The script refuses
// either step once the deadline has come.
func (in intent) awaitsVerdict(stored shard.Stored) bool {
	if in.verb == verbReturn {
		return stored.Order.Pin != ""
	}
	return stored.Order.Contested(stored.Now) && (in.verb == verbConfirm || in.verb == verbCancel || in.verb == verbExtend)
}

func done(step *record.Step) shard.Decision {
	return shard.Decision{Reply: shard.Reply{Word: shard.ReplyDone, Order: step.After}, Step: step}
}

// finish ends a hold or undoes a sale, with whatever has not been returned.
func finish(order record.Order, state, word string, forgetAt int64) shard.Decision {
	step := &record.Step{Word: word, After: order}
	step.After.State, step.After.ForgetAt, step.After.Pin = state, forgetAt, ""
	var marks strings.Builder
	for i, line := range order.Lines {
		line.Units -= record.UnitsOf(order.Returned, line.SKU)
		if line.Units > 0 {
			step.Moved = append(step.Moved, line)
			marks.WriteByte(order.Marks[i])
		}
	}
	step.Marks = marks.String()
	return done(step)
}

func (in intent) takeBack(order record.Order) shard.Decision {
	step := &record.Step{
		Word: record.WordReturned, After: order, Moved: (&record.Fields{Rest: in.lines}).Lines(),
		RequestID: in.requestID, Request: record.ReturnRequest(in.restock, in.lines),
	}
	if in.restock {
		step.Word = record.WordRestocked
	}
	for _, wanted := range step.Moved {
		left := record.UnitsOf(order.Lines, wanted.SKU) - record.UnitsOf(order.Returned, wanted.SKU)
		if wanted.Units > left {
			return shard.Decision{Err: &fault.Refusal{Reason: fault.ErrReturnLimit, SKU: wanted.SKU, Requested: wanted.Units, Left: left}}
		}
		i := slices.IndexFunc(order.Lines, func(line record.Line) bool { return line.SKU == wanted.SKU })
		step.Marks += order.Marks[i : i+1]
	}

	step.After.Returned = nil
	for _, line := range order.Lines {
		line.Units = record.UnitsOf(order.Returned, line.SKU) + record.UnitsOf(step.Moved, line.SKU)
		if line.Units > 0 {
			step.After.Returned = append(step.After.Returned, line)
		}
	}
	return done(step)
}
