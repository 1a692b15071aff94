package stock

import (
	"context"

	"github.com/shopcache/shopcache/stock/internal/order"
)

// Amendment gives a hold new lines.
type Amendment struct {
	ID, Buyer, OrderID string // the ID is unique within the order
	Lines              []Line // the hold's new lines, whole, as in an Order
}

// Amend changes a hold's lines, all or none, once for each ID. The deadline and the Payload
// stay. A hold can be amended 200 times.
//
// A line that is new or grows must meet the rules of a new order, and is refused in the same
// ways, with the extra units as Requested. A refusal leaves the hold as it was. A line can
// always shrink or go, even after its sale has closed, and its units are then on sale again.
// Amend adds only units that exist, and makes no back-orders.
//
// An ID that was accepted before changes nothing: the order comes back as it is now, with
// Replayed set. The same goes for a late retry of the original Reserve. Other lines under a known
// ID are ErrConflict, and so is a hold that a Ledger's ConfirmTx has pinned. An order that
// is no longer held gives ErrConfirmed, ErrCancelled or ErrExpired.
//
// After ErrOutcomeUnknown, send the same Amendment again before any other.
func (s *Store) Amend(ctx context.Context, amendment Amendment) (Receipt, error) {
	if !s.svc.Enter() {
		return Receipt{}, ErrClosed
	}
	defer s.svc.Leave()
	return publicReceipt(s.orders.Amend(ctx, order.Amendment{
		ID: amendment.ID, Buyer: amendment.Buyer, OrderID: amendment.OrderID, Lines: innerLines(amendment.Lines),
	}))
}
