package record

import "time"

// The limits of the stored format.
const (
	MaxShards = 256
	MaxUnits  = 1_000_000_000_000
	// MaxStocked keeps a SKU's sums within what Lua counts exactly.
	MaxStocked = 1000 * MaxUnits
)

// Item has the fields of stock.Item, which describes them.
type Item struct {
	SKU             string
	Units           int64
	PerBuyer        int64
	Opens, Closes   time.Time
	OrdersPerSecond int64
}

// Rules has the fields of stock.Rules, which describes them.
type Rules struct {
	PerBuyer        int64
	Opens, Closes   time.Time
	OrdersPerSecond int64
}

// Line is a number of units of one SKU.
type Line struct {
	SKU   string
	Units int64
}

// State is where an order stands.
type State string

// The states of an order.
const (
	Held      State = "held"
	Sold      State = "sold"
	Cancelled State = "cancelled"
	Expired   State = "expired"
)

// Receipt has the fields of stock.Receipt, which describes them.
type Receipt struct {
	State     State
	Lines     []Line
	Returned  []Line
	ExpiresAt time.Time
	Replayed  bool
	Payload   string

	Backordered []Line
}

// Level counts a SKU's units. The three add up to what was stocked.
type Level struct{ Available, Held, Sold int64 }

// Plus returns the sum of two levels.
func (l Level) Plus(other Level) Level {
	return Level{l.Available + other.Available, l.Held + other.Held, l.Sold + other.Sold}
}

// Rules returns the item's rules.
func (i Item) Rules() Rules {
	return Rules{PerBuyer: i.PerBuyer, Opens: i.Opens, Closes: i.Closes, OrdersPerSecond: i.OrdersPerSecond}
}

// Units returns all the units, whatever their state.
func (l Level) Units() int64 { return l.Available + l.Held + l.Sold }

// UnitsOf returns the units that the lines have of a SKU.
func UnitsOf(lines []Line, sku string) int64 {
	for _, line := range lines {
		if line.SKU == sku {
			return line.Units
		}
	}
	return 0
}
