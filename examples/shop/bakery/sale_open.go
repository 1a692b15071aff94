package bakery

import (
	"context"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/stock"
)

// open is the start-up sequence, which every instance runs once: Restore, Create, Relay.
func (s *Sale) open(ctx context.Context) error {
	if err := s.stockUp(ctx); err != nil {
		return err
	}
	// ctx is for the start-up alone. The rest runs until Close.
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.running.Go(func() {
		// Relay outlasts any outage. Short of Close, it ends only if its consumer is removed.
		if err := s.store.Relay(ctx, s.ledger.Books().Consumer, s.ledger.Record); ctx.Err() == nil {
			s.logger.ErrorContext(ctx, "orders no longer reach the database", "error", err)
		}
	})
	return nil
}

// stockUp rebuilds what Redis has lost, and then stocks the offers that are new.
// One that is already stocked stays as it is, whatever has been sold.
func (s *Sale) stockUp(ctx context.Context) error {
	// First, or Create would take a wiped Redis for a new store and sell everything again.
	if _, err := s.store.Restore(ctx, s.ledger.Records(ctx)); err != nil {
		return err
	}
	var items []stock.Item
	for product, offer := range s.offers {
		items = append(items, stock.Item{SKU: SKU(product), Units: offer.Units, PerBuyer: offer.PerBuyer})
	}
	return s.store.Create(ctx, items...)
}

// Close stops the sale. Events that were not relayed
// stay in Redis for another instance, or the next start.
func (s *Sale) Close() error {
	if s.stop != nil {
		s.stop()
	}
	err := shopcache.Close(s.levels, s.store)
	s.running.Wait()
	return err
}
