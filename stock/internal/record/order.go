package record

import "github.com/shopcache/shopcache/stock/internal/fault"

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

// Order is an order: "<state> <position> <deadline> <forget at> <marks> <lines> <returned>",
// and perhaps extra words.
type Order struct {
	State              string
	Position           int64
	Deadline, ForgetAt int64
	Marks              string
	Lines, Returned    []Line
	Extra              string // see Fields.extra
}

// Order reads a stored order.
func (f *Fields) Order() Order {
	r := Order{
		State: f.Word(), Position: f.Int(), Deadline: f.Int(), ForgetAt: f.Int(),
		Marks: f.Word(), Lines: f.Lines(), Returned: f.Lines(), Extra: f.extra(),
	}
	f.bad = f.bad || States[r.State] == "" || len(r.Marks) < len(r.Lines)
	return r
}

func (r Order) String() string {
	return r.State + " " + Digits(r.Position) + " " + Digits(r.Deadline) + " " + Digits(r.ForgetAt) + " " +
		r.Marks + " " + FormatLines(r.Lines) + " " + FormatLines(r.Returned) + r.Extra
}

// NewOrderText returns the end of a new order's record. The script that accepts the order
// writes all before the lines.
func NewOrderText(lines []Line) string {
	return string(append(appendLines(make([]byte, 0, 64), lines), " -"...))
}

// IsMarker reports whether Cancel wrote the record for an order that it did not know.
func (r Order) IsMarker() bool { return r.State == OrderCancelled && len(r.Lines) == 0 }

// Receipt describes the order to its buyer.
func (r Order) Receipt(replayed bool) Receipt {
	receipt := Receipt{State: States[r.State], Lines: r.Lines, Returned: r.Returned, Replayed: replayed}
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
