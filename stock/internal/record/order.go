package record

import (
	"encoding/base64"
	"strings"

	"github.com/shopcache/shopcache/stock/internal/fault"
)

// The states of a stored order.
const (
	OrderHeld      = "H"
	OrderDeducted  = "D"
	OrderConfirmed = "S"
	OrderCancelled = "C"
	OrderExpired   = "X"
)

// Marks say, for each line, what a change touched.
const (
	MarkCounted = 'L' // the level, and the buyer's count
	markGone    = '-' // nothing: the SKU had been deleted
)

// States gives what users call each stored state.
var States = map[string]State{
	OrderHeld: Held, OrderDeducted: Sold, OrderConfirmed: Sold, OrderCancelled: Cancelled, OrderExpired: Expired,
}

// A pinned hold waits for the database's verdict, and does not expire by itself.
const (
	PinOpen   = "open"
	PinCancel = "cancel" // Cancel was called on it
)

// PinnedFrom is where the scores of pinned holds start among a shard's holds. No deadline
// is that high, so the sweeper never finds one due.
const PinnedFrom = 1 << 50

// Order is an order: "<state> <position> <deadline> <forget at> <marks> <lines> <returned>",
// and perhaps extra words. This release writes "payload=<base64>", "pin=<pin>",
// "amended=<amendments>", "was=<its position before>" and "revived=1". With a journal, the script that changes an order
// also adds "at=<position>", for lua/recall.lua. In an event, that word names the change before
// it, and only if the order was sold by then.
type Order struct {
	State              string
	Position           int64 // at which it was placed, or last amended
	ChangedAt          int64 // the position of its last other change, or 0; String leaves it out
	Deadline, ForgetAt int64
	Marks              string
	Lines, Returned    []Line
	Payload            string
	Pin                string
	Amendments         Amendments
	Revived            bool   // Redis had forgotten it, and a ledger brought it back
	Extra              string // the words that this release does not know: see Fields.extra
}

// Order reads a stored order.
func (f *Fields) Order() Order {
	r := Order{
		State: f.Word(), Position: f.Int(), Deadline: f.Int(), ForgetAt: f.Int(),
		Marks: f.Word(), Lines: f.Lines(), Returned: f.Lines(),
	}
	for word := range strings.FieldsSeq(f.extra()) {
		switch name, text, _ := strings.Cut(word, "="); name {
		case "payload":
			payload, err := base64.RawURLEncoding.DecodeString(text)
			r.Payload, f.bad = string(payload), f.bad || err != nil
		case "pin":
			r.Pin = text
		case "amended":
			r.Amendments = Amendments(text)
		case "revived":
			r.Revived = true
		case "at":
			r.ChangedAt = (&Fields{Rest: text}).Int()
		default:
			r.Extra += " " + word
		}
	}
	f.bad = f.bad || States[r.State] == "" || len(r.Marks) < len(r.Lines)
	return r
}

func (r Order) String() string {
	extra := string(appendPayload(nil, r.Payload))
	if r.Pin != "" {
		extra += " pin=" + r.Pin
	}
	if r.Amendments != "" {
		extra += " amended=" + string(r.Amendments)
	}
	if r.Revived {
		extra += " revived=1"
	}
	return r.State + " " + Digits(r.Position) + " " + Digits(r.Deadline) + " " + Digits(r.ForgetAt) + " " +
		r.Marks + " " + FormatLines(r.Lines) + " " + FormatLines(r.Returned) + extra + r.Extra
}

// NewOrderText returns the end of a new order's record. The script that accepts the order
// writes all before the lines.
func NewOrderText(lines []Line, payload string) string {
	text := append(appendLines(make([]byte, 0, 64), lines), " -"...)
	return string(appendPayload(text, payload))
}

func appendPayload(text []byte, payload string) []byte {
	if payload == "" {
		return text
	}
	return base64.RawURLEncoding.AppendEncode(append(text, " payload="...), []byte(payload))
}

// Listed returns a hold's score among its shard's holds.
func (r Order) Listed() int64 {
	switch r.Pin {
	case "":
		return r.Deadline
	case PinCancel:
		return PinnedFrom
	}
	return PinnedFrom + r.Deadline
}

// Overdue reports whether the order is a hold that whoever meets it must end.
func (r Order) Overdue(now int64) bool {
	return r.State == OrderHeld && r.Pin == "" && r.Deadline <= now
}

// Contested reports whether the order is a pinned hold that would have ended but for its pin.
func (r Order) Contested(now int64) bool { return r.Pin != "" && r.Listed() <= PinnedFrom+now }

// IsMarker reports whether Cancel wrote the record for an order that it did not know.
func (r Order) IsMarker() bool { return r.State == OrderCancelled && len(r.Lines) == 0 }

// Receipt describes the order to its buyer.
func (r Order) Receipt(replayed bool) Receipt {
	receipt := Receipt{State: States[r.State], Lines: r.Lines, Returned: r.Returned, Replayed: replayed, Payload: r.Payload}
	receipt.Backordered = r.Backordered()
	if r.State == OrderHeld || r.State == OrderExpired {
		receipt.ExpiresAt = FromMillis(r.Deadline)
	}
	return receipt
}

// EndedAs returns the error for an order that was cancelled or has expired.
func (r Order) EndedAs() error {
	switch r.State {
	case OrderCancelled:
		return fault.ErrCancelled
	case OrderExpired:
		return fault.ErrExpired
	}
	return nil
}
