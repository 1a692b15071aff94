package bakery

import "context"

// Settlement is a product's final count.
type Settlement struct {
	Unsold         int64 `json:"unsold"`
	SoldInRedis    int64 `json:"sold_in_redis"`
	SoldInDatabase int64 `json:"sold_in_database"` // by the orders table
	// Reconciled is whether the ledger table has Redis's level, to the unit.
	Reconciled bool `json:"reconciled"`
}

// Settle ends a product's sale, waits for its holds and for the relay, and counts.
// If ctx ends first, call it again.
func (s *Sale) Settle(ctx context.Context, product int64) (Settlement, error) {
	sku := SKU(product)
	// No grace period: once the SKU was deleted, the next Open would stock the offer anew.
	level, err := s.store.Settle(ctx, sku, 0)
	if err != nil {
		return Settlement{}, err
	}
	// Dead letters count as delivered, so Settle alone does not show that the books are whole.
	differences, err := s.store.Reconcile(ctx, s.ledger.Books(), sku)
	if err != nil {
		return Settlement{}, err
	}
	sold, err := s.ledger.UnitsSold(ctx, sku)
	if err != nil {
		return Settlement{}, err
	}
	return Settlement{Unsold: level.Available, SoldInRedis: level.Sold, SoldInDatabase: sold, Reconciled: len(differences) == 0}, nil
}
