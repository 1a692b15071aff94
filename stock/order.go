package stock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shopcache/shopcache/internal/settings"
)

// Deduct sells an order now, all its lines or none.
//
// An order that was accepted before is not sold again: its Receipt comes back
// with Replayed set, or with ErrCancelled or ErrExpired if it ended so. Other
// lines under the same ID are ErrConflict, and so is Deduct of an order that is
// held. Refusals come in the order ErrUnknownSKU, ErrNotOnSale, ErrBuyerLimit,
// ErrInsufficient, ErrRateLimit.
//
// If ctx ends after the order was sent, the error is ErrOutcomeUnknown.
func (s *Store) Deduct(ctx context.Context, order Order) (Receipt, error) {
	return s.counters.tally(s.order(ctx, verbDeduct, order))
}

// Reserve holds an order's units until Confirm, Cancel or the Receipt's
// ExpiresAt. In all else it is like [Store.Deduct].
func (s *Store) Reserve(ctx context.Context, order Order) (Receipt, error) {
	return s.counters.tally(s.order(ctx, verbReserve, order))
}

func (s *Store) order(ctx context.Context, verb string, order Order) (Receipt, error) {
	if !s.svc.Enter() {
		return Receipt{}, ErrClosed
	}
	defer s.svc.Leave()
	lines, err := canonical(order.Lines)
	if err = cmp.Or(checkOrderName(order.Buyer, order.ID), err); err != nil {
		return Receipt{}, err
	}
	if err := settings.Duration("HoldTTL", &order.HoldTTL, s.cfg.HoldTTL); err != nil {
		return Receipt{}, invalid("%w", err)
	}
	at, err := s.attachFor(ctx, lines[0].SKU)
	if err != nil {
		return Receipt{}, err
	}

	name := orderName(order.Buyer, order.ID)
	p := &placement{home: at.shardFor(buyerOf(name)), began: time.Now()}
	p.call = orderCall{key: p.home.keys.order(name), skus: lines}
	p.call.shape = shape{verb: verb, lines: formatLines(lines)}
	if verb == verbReserve {
		p.call.shape.number = order.HoldTTL.Milliseconds()
	}
	return s.placeOnce(ctx, p)
}

// place takes an order to its home shard, and brings the shard what it lacks
// (definitions, units or permits) until there is an answer.
//
// An attempt whose outcome is unknown ends the call. Trying again here could
// only hide that from the caller behind a refusal.
func (s *Store) place(ctx context.Context, p *placement) (Receipt, error) {
	home, lines := p.home, p.call.skus
	g := gathering{store: s, home: home, began: p.began}
	g.recall(lines)
	for call := &p.call; ; {
		r, err := home.submit(ctx, call)
		var notes []note
		switch {
		case err != nil:
			return Receipt{}, withRequested(err, lines)
		case r.word == replyAccepted && call.shape.verb == verbDeduct:
			return Receipt{State: Sold, Lines: lines}, nil
		case r.word == replyAccepted:
			return Receipt{State: Held, Lines: lines, ExpiresAt: fromMillis(r.order.deadline)}, nil
		case r.word == replyFound:
			return replay(r.order, call.shape.verb, lines)
		case r.word == replyShort:
			notes, err = g.gather(ctx, r.lines, lines)
		case r.word == replyMissing:
			err = g.introduce(ctx, r.lines)
		case r.word == replyRate:
			notes, err = g.permit(ctx, r)
		default:
			err = unexpected(r.word)
		}
		if err != nil {
			return Receipt{}, err
		}
		call = &orderCall{key: call.key, shape: call.shape, skus: lines, notes: notes}
	}
}

// replay answers an order whose name is already known.
func replay(stored record, verb string, lines []Line) (Receipt, error) {
	switch {
	case !stored.isMarker() && !slices.Equal(stored.lines, lines):
		return Receipt{}, fmt.Errorf("%w: the order exists with other lines", ErrConflict)
	case verb == verbDeduct && stored.state == orderHeld:
		return Receipt{}, fmt.Errorf("%w: the order is held; Confirm sells it", ErrConflict)
	}
	return stored.receipt(true), stored.endedAs()
}
