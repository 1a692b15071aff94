// Package inside lets package ledger reach the parts of a Store that users cannot.
package inside

import (
	"github.com/shopcache/shopcache/stock/internal/order"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Parts belong to one Store.
type Parts struct {
	Finder *shard.Finder
	Orders *order.Book
}

// Of returns the parts of a *stock.Store. Package stock sets it, and imports this
// package, which therefore cannot name the type.
var Of func(store any) Parts
