package order

import (
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

// Book places a store's orders, and makes the later calls on them.
type Book struct {
	// The counts since the Book was made. stock.Stats describes them.
	Amended, Confirmed, Cancelled, Expired, Returned, Merged atomic.Int64

	finder     *shard.Finder
	supplier   *transfer.Supplier
	holdTTL    time.Duration
	placing    placing
	permitting *batch.Queue[permitRequest, permitGrant]
	spent      spentCaps
}

// New returns a Book. holdTTL is for the orders that set none.
func New(finder *shard.Finder, supplier *transfer.Supplier, holdTTL time.Duration) *Book {
	b := &Book{finder: finder, supplier: supplier, holdTTL: holdTTL}
	b.placing.orders = map[string]*placement{}
	b.permitting = shard.NewSerialQueue(finder, b.runPermits)
	return b
}

// Changed keeps later orders from sharing a refusal that came before this call.
func (b *Book) Changed() { b.placing.changed("") }

// count notes a call that changed an existing order.
func (b *Book) count(v verb) {
	switch v {
	case verbConfirm:
		b.Confirmed.Add(1)
	case verbCancel:
		b.Cancelled.Add(1)
	case verbExpire:
		b.Expired.Add(1)
	case verbReturn:
		b.Returned.Add(1)
	case verbLookup, verbExtend, verbPin, verbVerdict:
	}
}
