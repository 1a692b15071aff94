package stock

import (
	"context"
	"iter"
	"time"

	"github.com/shopcache/shopcache/stock/internal/catalog"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// Create stocks up to 100,000 new SKUs. The same Item again changes nothing,
// whatever has been sold, adjusted or deleted since, so every instance can call it
// at start-up. Another Item for a SKU that exists or was deleted is ErrConflict, and
// then none of the items is created, unless a rival call is the cause.
func (s *Store) Create(ctx context.Context, items ...Item) error {
	return s.create(ctx, catalog.Create, items)
}

// CreateAbsent stocks those of up to 100,000 SKUs that the store has never had. It
// leaves the others as they are, deleted ones too, whatever their Items say.
func (s *Store) CreateAbsent(ctx context.Context, items ...Item) error {
	return s.create(ctx, catalog.CreateAbsent, items)
}

// Recreate is Create that also stocks deleted SKUs again, with nothing sold. Call it
// when someone decides so, and not at start-up.
func (s *Store) Recreate(ctx context.Context, items ...Item) error {
	return s.create(ctx, catalog.Recreate, items)
}

func (s *Store) create(ctx context.Context, how catalog.Creation, items []Item) error {
	if !s.svc.Enter() {
		return ErrClosed
	}
	defer s.svc.Leave()
	return publicError(s.catalog.Create(ctx, how, convert(items, func(i Item) record.Item { return record.Item(i) })...))
}

// Adjust adds units to a SKU or takes them off sale, once for each ID within
// Retention. Taking more than is available is ErrInsufficient, and another Delta
// under a known ID is ErrConflict.
//
// With a Ledger an ID counts once for as long as the SKU exists. Each call then asks the
// database, as [Store.Lookup] describes.
func (s *Store) Adjust(ctx context.Context, adjustment Adjustment) error {
	if !s.svc.Enter() {
		return ErrClosed
	}
	defer s.svc.Leave()
	return publicError(s.catalog.Adjust(ctx, catalog.Adjustment(adjustment)))
}

// Rules returns a SKU's present rules.
func (s *Store) Rules(ctx context.Context, sku string) (Rules, error) {
	if !s.svc.Enter() {
		return Rules{}, ErrClosed
	}
	defer s.svc.Leave()
	rules, err := s.catalog.Rules(ctx, sku)
	return Rules(rules), publicError(err)
}

// SetRules replaces all of a SKU's rules. Once it has returned nil they bind
// every instance. After ErrOutcomeUnknown they may bind only some buyers, so call
// it again. Holds that exist can still be confirmed.
func (s *Store) SetRules(ctx context.Context, sku string, rules Rules) error {
	if !s.svc.Enter() {
		return ErrClosed
	}
	defer s.svc.Leave()
	return publicError(s.catalog.SetRules(ctx, sku, record.Rules(rules)))
}

// CloseSale ends a SKU's sale now, and keeps its other rules. Unlike a Closes of
// time.Now, it does not depend on clocks agreeing. SetRules opens it again.
func (s *Store) CloseSale(ctx context.Context, sku string) error {
	if !s.svc.Enter() {
		return ErrClosed
	}
	defer s.svc.Leave()
	return publicError(s.catalog.CloseSale(ctx, sku))
}

// Settle ends a SKU's sale and returns its final level. It closes the sale, waits
// until every hold is confirmed, cancelled or expired, finishes transfers, and with
// a journal waits until every consumer has all the events. That can take as long
// as a hold lasts. If ctx ends or the process dies, call it again.
//
// If a consumer has dead letters of the SKU, the level comes with ErrDeadLetters, and
// no deletion is set. Replay them, and call it again.
//
// With a grace period above zero, any running Store deletes the SKU that long
// after the first such Settle, unless SetRules has opened it again.
func (s *Store) Settle(ctx context.Context, sku string, grace time.Duration) (_ Level, err error) {
	ctx, leave, err := s.enterLong(ctx)
	if err != nil {
		return Level{}, err
	}
	defer leave(&err)
	level, err := s.catalog.Settle(ctx, sku, grace)
	return Level(level), publicError(err)
}

// Delete removes a SKU with its units and its buyers' counts. It is refused with
// ErrHeld while the SKU has holds, and deleting an unknown SKU does nothing.
// Sold orders keep their receipts, but no longer move units if they are undone.
// The store remembers the deletion for good, and only Recreate stocks the SKU again.
//
// After ErrOutcomeUnknown the SKU may be off sale. Call Delete again.
func (s *Store) Delete(ctx context.Context, sku string) error {
	if !s.svc.Enter() {
		return ErrClosed
	}
	defer s.svc.Leave()
	return publicError(s.catalog.Delete(ctx, sku))
}

// Level counts a SKU's units. It is exact at rest. During a sale the shards are
// read a moment apart, and a hold counts until it is swept. It costs one call to
// Redis while the SKU lies on the one shard where it began. Once orders have spread it, it
// costs one more for every shard.
func (s *Store) Level(ctx context.Context, sku string) (Level, error) {
	if !s.svc.Enter() {
		return Level{}, ErrClosed
	}
	defer s.svc.Leave()
	level, err := s.catalog.Level(ctx, sku)
	return Level(level), publicError(err)
}

// Levels is Level for up to 100,000 SKUs. It leaves unknown ones out, so it fits
// a cache's LoadMany.
func (s *Store) Levels(ctx context.Context, skus []string) (map[string]Level, error) {
	if !s.svc.Enter() {
		return nil, ErrClosed
	}
	defer s.svc.Leave()
	levels, err := s.catalog.Levels(ctx, skus)
	if err != nil {
		return nil, err
	}
	return convertLevels[Level](levels), nil
}

// SKUs lists the store's SKUs in no set order, reading them a page at a time. It
// ends after the first error.
func (s *Store) SKUs(ctx context.Context) iter.Seq2[string, error] {
	return s.catalog.SKUs(ctx)
}
