package stock

import (
	"context"
	"time"

	"github.com/shopcache/shopcache/stock/internal/order"
)

// Deduct sells an order now, all its lines or none.
//
// An order that was accepted before is not sold again: its Receipt comes back
// with Replayed set, or with ErrCancelled or ErrExpired if it ended so. Other
// lines or another Payload under the same ID are ErrConflict, and so is Deduct of an
// order that is held. Refusals come in the order ErrUnknownSKU, ErrNotOnSale,
// ErrBuyerLimit, ErrInsufficient, ErrRateLimit.
//
// If ctx ends after the order was sent, the error is ErrOutcomeUnknown.
func (s *Store) Deduct(ctx context.Context, order Order) (Receipt, error) {
	return s.outcomes.tally(s.place(ctx, false, order))
}

// Reserve holds an order's units until Confirm, Cancel or the Receipt's
// ExpiresAt. In all else it is like [Store.Deduct].
func (s *Store) Reserve(ctx context.Context, order Order) (Receipt, error) {
	return s.outcomes.tally(s.place(ctx, true, order))
}

func (s *Store) place(ctx context.Context, hold bool, o Order) (Receipt, error) {
	if !s.svc.Enter() {
		return Receipt{}, ErrClosed
	}
	defer s.svc.Leave()
	defer s.placing.Since(ctx, s.placing.Start())
	inner := order.Order{ID: o.ID, Buyer: o.Buyer, HoldTTL: o.HoldTTL, Payload: o.Payload}
	return publicReceipt(s.orders.Place(ctx, hold, inner, innerLines(o.Lines)))
}

// Confirm sells a held order. After the hold's deadline it returns ErrExpired,
// swept or not. For an order that is sold already it changes nothing, and the
// Receipt has Replayed set.
//
// A hold that a Ledger's ConfirmTx has pinned is the database's to end. Once it is past
// its deadline or Cancel was called, Confirm and Extend wait for that verdict, and after
// RedisTimeout return ErrUnavailable. Return waits for it on any pinned hold.
func (s *Store) Confirm(ctx context.Context, buyer, orderID string) (Receipt, error) {
	if !s.svc.Enter() {
		return Receipt{}, ErrClosed
	}
	defer s.svc.Leave()
	return publicReceipt(s.orders.Confirm(ctx, buyer, orderID))
}

// Cancel undoes a hold or a Deduct, and puts its units back on sale. After
// Confirm it returns ErrConfirmed, and after the hold's deadline ErrExpired.
//
// For an order that has not arrived, or is past Retention with no Ledger, it returns
// ErrUnknownOrder, and from then on Deduct and Reserve refuse that order with
// ErrCancelled. So nil and ErrUnknownOrder both settle ErrOutcomeUnknown.
//
// On a hold that a Ledger's ConfirmTx has pinned, Cancel waits for that transaction, and
// returns ErrConfirmed if it commits. If it is still open after RedisTimeout, or no Ledger
// runs, the error is ErrOutcomeUnknown: the hold will be cancelled unless it commits.
func (s *Store) Cancel(ctx context.Context, buyer, orderID string) (Receipt, error) {
	if !s.svc.Enter() {
		return Receipt{}, ErrClosed
	}
	defer s.svc.Leave()
	return publicReceipt(s.orders.Cancel(ctx, buyer, orderID))
}

// Extend makes a hold last for at least d from now, while payment is under way.
// It never shortens one. For an order that is sold it returns ErrConfirmed.
func (s *Store) Extend(ctx context.Context, buyer, orderID string, d time.Duration) (Receipt, error) {
	if !s.svc.Enter() {
		return Receipt{}, ErrClosed
	}
	defer s.svc.Leave()
	return publicReceipt(s.orders.Extend(ctx, buyer, orderID, d))
}

// Lookup returns an order in whatever state it is, or ErrUnknownOrder. That does
// not settle ErrOutcomeUnknown, since the order may yet arrive.
//
// A Ledger's Store finds an order of any age, here and in every later call on it. If Redis lacks
// the order, as it lacks every new one, Lookup waits until the events so far are booked, and asks
// the database. So do not call it before each order of a sale. If the database fails, or that
// takes five RedisTimeouts, the error is ErrUnavailable and nothing has changed.
func (s *Store) Lookup(ctx context.Context, buyer, orderID string) (Receipt, error) {
	if !s.svc.Enter() {
		return Receipt{}, ErrClosed
	}
	defer s.svc.Leave()
	return publicReceipt(s.orders.Lookup(ctx, buyer, orderID))
}

// Return takes back part or all of a sold order, once for each ID, and gives the
// buyer's allowance back. More than is left of a line is ErrReturnLimit. With a
// Ledger that holds for an order of any age, and an order's second return asks the database
// as [Store.Lookup] describes. Without one, the order is unknown past Retention.
func (s *Store) Return(ctx context.Context, request Return) (Receipt, error) {
	if !s.svc.Enter() {
		return Receipt{}, ErrClosed
	}
	defer s.svc.Leave()
	return publicReceipt(s.orders.Return(ctx, order.Return{
		ID: request.ID, Buyer: request.Buyer, OrderID: request.OrderID,
		Lines: innerLines(request.Lines), Restock: request.Restock,
	}))
}

// SoldOut reports, from memory, whether the SKU was lately found to have no units
// available. Use it to turn new buyers away without a Redis call. It turns false
// within a second of units coming back. It turns true with the first refusal, also
// while the last units are only held. It tracks 10,000 SKUs, each until nobody has
// asked for 30 s.
//
// Do not use it for a retry: only Deduct and Reserve know whether an order was
// accepted before the SKU sold out.
func (s *Store) SoldOut(sku string) bool {
	return s.supplier.SoldOut(sku)
}
