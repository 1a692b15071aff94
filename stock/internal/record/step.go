package record

import "cmp"

// The words of an order's events, other than the one that holds it.
const (
	WordSold      = "sold"
	WordPinned    = "pinned"
	WordExtended  = "extended"
	WordConfirmed = "confirmed"
	WordCancelled = "cancelled" // a hold, or an order that is not known
	WordUndone    = "undone"    // a sale
	WordExpired   = "expired"
	WordReturned  = "returned"
	WordRestocked = "restocked" // a return that put its units back on sale
)

// Step is one event in the life of an order that exists.
type Step struct {
	Word  string
	After Order
	// Moved is the units that it concerns, and Marks has the order's mark for each line.
	Moved []Line
	Marks string
	// RequestID names a return, and Request is what is remembered under that name.
	RequestID, Request string
	// Late lets the step be made after the hold's deadline.
	Late bool
	// Basis is set if the step rests on what a ledger said.
	Basis Basis
}

// Basis says how long a ledger's answer about a shard can be relied on: until Redis may
// have forgotten a later change, or for as long as there has been none.
type Basis struct {
	Until    int64 `json:"expires"`
	Position int64 `json:"position"`
}

// Holds reports whether that is so at a time, with the shard at a position.
func (b Basis) Holds(now, position int64) bool { return now < b.Until || position == b.Position }

// Effect returns what each moved unit adds to its SKU's level, and to its buyer's count.
func (s *Step) Effect() (Level, int64) { return orderWords[s.Word].level, orderWords[s.Word].counted }

// Event returns the words that stand between the marks and the order in the step's event.
func (s *Step) Event() string {
	switch {
	case s.RequestID != "":
		return FormatLines(s.Moved) + " " + s.RequestID
	case len(s.Moved) > 0 && len(s.After.Returned) == 0:
		return "= -"
	}
	return FormatLines(s.Moved) + " -"
}

// Line returns the step's event for an order, as the journal has it. gone reports whether a
// SKU has been deleted since the order was placed. It is what lua/order_change.lua writes.
func (s *Step) Line(order string, gone func(sku string) bool) string {
	marks := []byte(s.Marks)
	for i, line := range s.Moved {
		if gone(line.SKU) {
			marks[i] = markGone
		}
	}
	return order + " " + s.Word + " " + cmp.Or(string(marks), "-") + " " + s.Event() + " " + s.After.String()
}

// ReturnRequest is what is remembered of a return, so that a resend can be told from a conflict.
func ReturnRequest(restock bool, lines string) string { return Flag(restock) + " " + lines }
