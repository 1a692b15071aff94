package bakery

import (
	"context"
	"errors"

	"github.com/shopcache/shopcache/stock"
)

// Settlement is a product's final count.
type Settlement struct {
	Unsold         int64 `json:"unsold"`
	SoldInRedis    int64 `json:"sold_in_redis"`
	SoldInDatabase int64 `json:"sold_in_database"` // by the orders table
	// Reconciled is whether the ledger has Redis's level, to the unit.
	Reconciled bool `json:"reconciled"`
}

// Settle ends a product's sale, waits for its holds and for the ledger, and counts.
// If ctx ends first, call it again.
func (s *Sale) Settle(ctx context.Context, product int64) (Settlement, error) {
	sku := SKU(product)
	// No grace period: once the SKU was deleted, the next Open would stock the offer anew.
	level, err := s.store.Settle(ctx, sku, 0)
	dead := errors.Is(err, stock.ErrDeadLetters)
	if err != nil && !dead {
		return Settlement{}, err
	}
	differences, err := s.books.Reconcile(ctx, sku)
	if err != nil {
		return Settlement{}, err
	}
	sold, err := s.orders.UnitsSold(ctx, sku)
	if err != nil {
		return Settlement{}, err
	}
	return Settlement{Unsold: level.Available, SoldInRedis: level.Sold, SoldInDatabase: sold, Reconciled: !dead && len(differences) == 0}, nil
}
