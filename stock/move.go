package stock

import (
	"context"
	"errors"
	"fmt"

	"github.com/shopcache/shopcache/stock/internal/catalog"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// Move is a shipment of one SKU from one store to another.
type Move struct {
	// ID names the move among those of its SKU that leave one store, so the SKUs of
	// one delivery can share it. It has 1 to 256 bytes.
	ID, SKU string
	Units   int64 // 1 to 10^12
}

// Transit is a move that has begun and not finished.
type Transit struct {
	Move
	To string // the Name of its destination
}

// Move takes available units off sale here, and puts them on sale in another store,
// which may be on another Redis. It does so once for each ID and SKU, however late the call
// is repeated: both stores keep a short record of each move for good.
//
// Nothing leaves unless both stores answer and have the SKU. Too few units are
// ErrInsufficient, and other Units or another destination under a known ID are ErrConflict.
//
// After ErrOutcomeUnknown or a crash the units may be in transit, and on sale in neither
// store. The same call from any instance finishes the move, even if the SKU has been deleted
// here. If it has been deleted at the destination, the error also matches ErrUnknownSKU,
// and the units stay in transit until it is recreated there.
func (s *Store) Move(ctx context.Context, to *Store, move Move) error {
	if to == nil {
		return fault.Invalid("the move's destination is nil")
	}
	if !s.svc.Enter() {
		return ErrClosed
	}
	defer s.svc.Leave()
	if !to.svc.Enter() {
		return ErrClosed
	}
	defer to.svc.Leave()
	err := s.catalog.Move(ctx, to.catalog, catalog.Move(move))
	if there, ok := errors.AsType[catalog.DestinationError](err); ok {
		return fmt.Errorf("%w (at the move's destination)", publicError(there.Unwrap()))
	}
	return publicError(err)
}

// InTransit lists the unfinished moves out of this store, in no set order. It makes no call
// to their destinations, so a listed move may have arrived. Give each to [Store.Move] to
// finish it. If several destinations share a Name, all but the right one give ErrConflict.
func (s *Store) InTransit(ctx context.Context) ([]Transit, error) {
	if !s.svc.Enter() {
		return nil, ErrClosed
	}
	defer s.svc.Leave()
	moves, err := s.catalog.InTransit(ctx)
	return convert(moves, func(m record.Move) Transit {
		return Transit{Move: Move{ID: record.Unescape(m.ID), SKU: record.Unescape(m.SKU), Units: m.Units}, To: m.Peer.Name()}
	}), err
}
