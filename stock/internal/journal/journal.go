package journal

import (
	"context"
	"sync/atomic"

	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Journal delivers a store's events to its consumers, and compares their books with Redis.
type Journal struct {
	// The counts since the Journal was made. stock.Stats describes them.
	Relayed, DeadLettered, RelayErrors, Reconciliations, Differences atomic.Int64

	finder    *shard.Finder
	repaired  func(sku string)
	consumers knownConsumers
}

// New returns a Journal. It calls repaired after a Repair that may have given a SKU units.
func New(finder *shard.Finder, repaired func(sku string)) *Journal {
	return &Journal{finder: finder, repaired: repaired}
}

// Handler takes a batch of events, which it must not change.
type Handler func(ctx context.Context, events []record.Event) error
