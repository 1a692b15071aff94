package stock

import "time"

// Item is a SKU as it is first stocked. Its other fields are those of [Rules].
type Item struct {
	SKU             string
	Units           int64 // 0 to 10^12
	PerBuyer        int64
	Opens, Closes   time.Time
	OrdersPerSecond int64
}

// Rules say who may buy a SKU, and when. Each zero field sets no bound.
type Rules struct {
	// PerBuyer is the most units that one buyer may hold or have bought. Only
	// purchases made under a limit count toward it.
	PerBuyer int64
	// Opens and Closes bound the sale, by Redis's clock, to the millisecond.
	Opens, Closes time.Time
	// OrdersPerSecond caps the orders accepted within any one second,
	// across all instances. Replays do not count. An order counts for a little
	// longer than a second, and shards that fall quiet can hold back an eighth of the cap.
	OrdersPerSecond int64
}

// Line is a number of units of one SKU.
type Line struct {
	SKU   string
	Units int64
}

// Order is what a buyer asks for. ID and Buyer together name it.
type Order struct {
	ID, Buyer string
	// Lines has 1 to 500 lines. Their order is ignored, and repeats of a SKU add up.
	Lines []Line
	// HoldTTL is how long Reserve holds the units. Zero means Config.HoldTTL.
	HoldTTL time.Duration
	// Payload is up to 1,024 bytes of your own, such as prices and an address's ID. The
	// order's receipts and events return it. A resend must have the same one.
	Payload string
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

// Receipt describes an order. It also comes with the errors that name the
// order's state, such as ErrExpired.
type Receipt struct {
	State     State
	Lines     []Line    // sorted by SKU
	Returned  []Line    // the part of Lines that has been returned
	ExpiresAt time.Time // the hold's deadline, when State is Held or Expired
	Replayed  bool      // an earlier call had already done it
	Payload   string    // the order's
	// Backordered is the part of Lines that was not in stock when the order was
	// accepted: see [Store.SetBackorderLimit].
	Backordered []Line
}

// Return takes back part or all of a sold order.
type Return struct {
	ID             string // of this request, unique within the order
	Buyer, OrderID string
	Lines          []Line
	// Restock puts the units back on sale. Otherwise they go on counting as sold.
	Restock bool
}

// Adjustment adds units to a SKU, or with a negative Delta takes them off sale.
type Adjustment struct {
	ID, SKU string // the ID is unique per SKU
	Delta   int64
}

// Level counts a SKU's units. The three add up to what was stocked. Available is negative
// after a Count that found less than is held, and while units are back-ordered.
type Level struct{ Available, Held, Sold int64 }
