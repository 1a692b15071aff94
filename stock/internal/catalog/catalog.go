package catalog

import (
	"sync"

	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

// Catalog creates, changes, counts and deletes a store's SKUs.
type Catalog struct {
	finder   *shard.Finder
	supplier *transfer.Supplier
	changed  func()

	toldOfDeleted sync.Once
}

// New returns a Catalog. It calls changed after each change that may turn
// the refusal of an order into an acceptance.
func New(finder *shard.Finder, supplier *transfer.Supplier, changed func()) *Catalog {
	return &Catalog{finder: finder, supplier: supplier, changed: changed}
}
