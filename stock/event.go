package stock

import "time"

// Kind says what an Event records.
type Kind string

// The kinds of event. A later release may add more.
const (
	KindSold      Kind = "sold"      // Deduct, or the sale of a hold that a loss in Redis had taken away
	KindHeld      Kind = "held"      // Reserve
	KindExtended  Kind = "extended"  // a hold has a later ExpiresAt
	KindAmended   Kind = "amended"   // a hold has new Lines, which are given whole
	KindPinned    Kind = "pinned"    // a hold waits for the database: ConfirmTx, or Cancel after that
	KindConfirmed Kind = "confirmed" // a hold was sold
	KindCancelled Kind = "cancelled"
	KindExpired   Kind = "expired"
	KindReturned  Kind = "returned"
	// KindBarred is Cancel of an order that was not known: it had not arrived, or was
	// past Retention with no Ledger. It has no Lines, and does not undo an order that the database has.
	KindBarred Kind = "barred"

	KindCreated  Kind = "created"
	KindAdjusted Kind = "adjusted"
	KindCounted  Kind = "counted"  // Lines has the Count's OnHand, and Changes the difference that it made
	KindRules    Kind = "rules"    // SetRules, SetBackorderLimit, CloseSale, or a step of Settle or Delete
	KindDeleted  Kind = "deleted"  // one for each shard; its Changes take that shard's totals to zero
	KindRepaired Kind = "repaired" // Redis was moved toward the database, so it has no Changes

	KindSent      Kind = "sent"      // the units of a Move have left this store
	KindReceived  Kind = "received"  // they have arrived in this one
	KindDelivered Kind = "delivered" // the store that sent them knows of that; it has no Changes
)

// Event is one change to a store. Events of one shard come in order, except those that an
// instance hands back after a restore has gone on without it. There is no order across
// shards, so they carry changes, not levels.
type Event struct {
	// ID is the same in every delivery, and unique even after Redis was wiped. It
	// is ASCII, and at most 64 bytes.
	ID   string
	Kind Kind
	At   time.Time // by Redis's clock

	Buyer, OrderID string
	// Lines are the units that an order's event concerns. For a SKU's event there is
	// one, with the units created, adjusted, counted, moved or repaired, or else 0.
	Lines []Line
	// Changes is what the event did to levels. Adding them up, over all kinds,
	// gives each SKU's Level.
	Changes   []Change
	ExpiresAt time.Time // of a hold
	RequestID string    // of a Return, an Amendment, an Adjustment, a Count or a Move
	Payload   string    // the order's, in each of its events

	Shard    int
	Position int64 // rises within a shard, by any amount
	// Record is the whole event as one line of ASCII. Store it for [Store.Restore].
	Record string
}

// Change is what an event adds to one SKU's Level. Its numbers can be negative.
type Change struct {
	SKU string
	Level
}
