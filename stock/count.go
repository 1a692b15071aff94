package stock

import (
	"context"
	"iter"
	"time"

	"github.com/shopcache/shopcache/stock/internal/catalog"
)

// Count is what a stocktaking found of one SKU.
type Count struct {
	ID, SKU string // the ID is unique per SKU
	OnHand  int64  // on the shelf and not sold: available plus held. 0 to 10^12
}

// Count sets a SKU's units to what is on the shelf, and returns the level that results. It
// counts once for each ID within Retention, or with a ledger for ever. The same Count again
// returns the present level, and another OnHand under a known ID is ErrConflict.
// With a ledger it asks the database, as [Store.Lookup] describes.
//
// It is safe during a sale: orders for the SKU wait for a few round trips, and each falls
// before or after the count. Of two counts at once, the later stands. A count takes
// effect whole or not at all, and needs every shard. If its process dies, orders go on
// after 100 ms, or at most RedisTimeout if Redis has been slow.
//
// If the holds exceed the shelf, Available is negative. Nothing more is sold then, unless
// [Store.SetBackorderLimit] allows it, and units that come back pay off the shortfall
// first. The holds can still be confirmed. [Store.Holds] lists them.
func (s *Store) Count(ctx context.Context, count Count) (Level, error) {
	if !s.svc.Enter() {
		return Level{}, ErrClosed
	}
	defer s.svc.Leave()
	level, err := s.catalog.Count(ctx, catalog.Count(count))
	return Level(level), publicError(err)
}

// Hold is an order that holds units of one SKU.
type Hold struct {
	Buyer, OrderID string
	Units          int64 // of that SKU; the order may have other lines
	ExpiresAt      time.Time
	Payload        string // the order's
}

// Holds lists a SKU's open holds in no set order, and ends after the first error. A hold
// that begins or ends meanwhile may be listed or not. It reads the holds of other SKUs
// too, a page at a time, so it is for back-office work.
func (s *Store) Holds(ctx context.Context, sku string) iter.Seq2[Hold, error] {
	return func(yield func(Hold, error) bool) {
		for hold, err := range s.catalog.Holds(ctx, sku) {
			if !yield(Hold(hold), publicError(err)) {
				return
			}
		}
	}
}
