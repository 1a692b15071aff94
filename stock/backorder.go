package stock

import "context"

// SetBackorderLimit lets orders take a SKU's Available down to minus so many units, from
// 0 (the default) to 10^12. For pre-orders, create the SKU with no units and set a limit.
//
// Units that exist are sold first, and Receipt.Backordered has the others. Deliveries and
// units that come back pay off what is owed, which makes room under the limit again. A
// lower limit undoes no order. An order below zero costs a few more round trips, and needs
// every shard.
//
// The limit binds as [Store.SetRules] does, but is not among the Rules: SetRules leaves it as it is.
func (s *Store) SetBackorderLimit(ctx context.Context, sku string, units int64) error {
	if !s.svc.Enter() {
		return ErrClosed
	}
	defer s.svc.Leave()
	return publicError(s.catalog.SetBackorderLimit(ctx, sku, units))
}

// BackorderLimit returns what [Store.SetBackorderLimit] last set for a SKU.
func (s *Store) BackorderLimit(ctx context.Context, sku string) (int64, error) {
	if !s.svc.Enter() {
		return 0, ErrClosed
	}
	defer s.svc.Leave()
	units, err := s.catalog.BackorderLimit(ctx, sku)
	return units, publicError(err)
}
