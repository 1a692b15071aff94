package stock

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/shopcache/shopcache/internal/settings"
)

// Confirm sells a held order. After the hold's deadline it returns ErrExpired,
// swept or not. For an order that is sold already it changes nothing, and the
// Receipt has Replayed set.
func (s *Store) Confirm(ctx context.Context, buyer, orderID string) (Receipt, error) {
	r, err := s.followUp(ctx, buyer, orderID, shape{verb: verbConfirm})
	if err != nil {
		return Receipt{}, err
	}
	return r.receipt(), r.order.endedAs()
}

// Cancel undoes a hold or a Deduct, and puts its units back on sale. After
// Confirm it returns ErrConfirmed, and after the hold's deadline ErrExpired.
//
// For an order that has not arrived, or is past Retention, it returns
// ErrUnknownOrder, and from then on Deduct and Reserve refuse that order with
// ErrCancelled. So nil and ErrUnknownOrder both settle ErrOutcomeUnknown.
func (s *Store) Cancel(ctx context.Context, buyer, orderID string) (Receipt, error) {
	r, err := s.followUp(ctx, buyer, orderID, shape{verb: verbCancel})
	switch {
	case err != nil:
		return Receipt{}, err
	case r.order.state == orderConfirmed:
		err = ErrConfirmed
	case r.order.state == orderExpired:
		err = ErrExpired
	}
	return r.order.receipt(err == nil && r.word != replyDone), err
}

// Extend makes a hold last for at least d from now, while payment is under way.
// It never shortens one. For an order that is sold it returns ErrConfirmed.
func (s *Store) Extend(ctx context.Context, buyer, orderID string, d time.Duration) (Receipt, error) {
	if d < time.Millisecond || d > settings.MaxDuration {
		return Receipt{}, invalid("the extension is %v; it must be between 1ms and 10 years", d)
	}
	r, err := s.followUp(ctx, buyer, orderID, shape{verb: verbExtend, number: d.Milliseconds()})
	if err != nil {
		return Receipt{}, err
	}
	if states[r.order.state] == Sold {
		return r.order.receipt(false), ErrConfirmed
	}
	return r.order.receipt(false), r.order.endedAs()
}

// Lookup returns an order in whatever state it is, or ErrUnknownOrder. That does
// not settle ErrOutcomeUnknown, since the order may yet arrive.
func (s *Store) Lookup(ctx context.Context, buyer, orderID string) (Receipt, error) {
	r, err := s.followUp(ctx, buyer, orderID, shape{verb: verbLookup})
	if err != nil {
		return Receipt{}, tookNothing(err)
	}
	return r.order.receipt(false), nil
}

// Return takes back part or all of a sold order, once for each ID, and gives the
// buyer's allowance back. More than is left of a line is ErrReturnLimit. Past
// Retention the order is unknown; restock with Adjust then.
func (s *Store) Return(ctx context.Context, request Return) (Receipt, error) {
	lines, err := canonical(request.Lines)
	if err = cmp.Or(checkName("the return's ID", request.ID), err); err != nil {
		return Receipt{}, err
	}
	call := shape{verb: verbReturn, lines: formatLines(lines), request: escape(request.ID)}
	if request.Restock {
		call.number = 1
	}
	r, err := s.followUp(ctx, request.Buyer, request.OrderID, call)
	switch {
	case err != nil:
		return Receipt{}, withRequested(err, lines)
	case r.word == replyRepeat && r.order.state == "":
		return Receipt{State: Sold, Returned: lines, Replayed: true}, nil // it has outlived its order
	case r.word != replyFound:
		return r.receipt(), nil
	case r.order.state == orderHeld:
		return r.order.receipt(false), &RefusalError{Reason: ErrHeld, SKU: lines[0].SKU}
	}
	return r.order.receipt(false), r.order.endedAs()
}

func (r reply) receipt() Receipt {
	return r.order.receipt(r.word == replyRepeat || r.word == replyFound && r.order.endedAs() == nil)
}

// followUp makes a call on an order that should exist.
func (s *Store) followUp(ctx context.Context, buyer, orderID string, call shape) (reply, error) {
	if !s.svc.Enter() {
		return reply{}, ErrClosed
	}
	defer s.svc.Leave()
	if err := checkOrderName(buyer, orderID); err != nil {
		return reply{}, err
	}
	at, err := s.attach(ctx, call.verb == verbCancel) // its marker needs a shard
	if errors.Is(err, errNoStore) {
		return reply{}, ErrUnknownOrder
	}
	if err != nil {
		return reply{}, err
	}
	order := orderName(buyer, orderID)
	return at.shardFor(buyerOf(order)).followUp(ctx, order, call)
}

func (sh *shard) followUp(ctx context.Context, order string, call shape) (reply, error) {
	call.lines = cmp.Or(call.lines, "-")
	key := sh.keys.order(order)
	r, err := sh.submit(ctx, &orderCall{key: key, shape: call})

	s := sh.store
	if err == nil && (r.order.endedAs() != nil || call.verb == verbReturn) {
		for _, line := range r.order.lines {
			s.shortages.restocked(line.SKU)
		}
	}
	if call.verb != verbLookup {
		s.placing.changed(key)
	}
	if err == nil && r.order.isMarker() {
		// The order may have been paid for and then forgotten, so it is not called cancelled.
		if r.word == replyRepeat {
			return reply{word: replyRepeat}, nil
		}
		return reply{}, ErrUnknownOrder
	}
	if r.word == replyDone {
		s.counters.count(call.verb)
	}
	return r, err
}
