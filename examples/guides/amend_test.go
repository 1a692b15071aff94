package guides_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

func TestAnOrderIsAmendedAndReturned(t *testing.T) {
	ctx, db := t.Context(), dbtest.New(t, sqldb.SQLite).Open(t)
	check := func(err error) { require.NoError(t, err) }
	books, err := ledger.Open(ctx, redistest.Start(t, redistest.Mini).Client(t), db, ledger.Config{Stock: stock.Config{Name: "shop"}})
	check(err)
	defer func() { check(books.Close()) }()
	store := books.Store()
	check(store.Create(ctx, stock.Item{SKU: "cake", Units: 5}, stock.Item{SKU: "tea", Units: 5}))
	_, err = store.Reserve(ctx, stock.Order{ID: "1001", Buyer: "ada", Lines: []stock.Line{{SKU: "cake", Units: 1}}})
	check(err)

	receipt, err := store.Amend(ctx, stock.Amendment{
		ID: "edit-1", Buyer: "ada", OrderID: "1001",
		Lines: []stock.Line{{SKU: "cake", Units: 2}, {SKU: "tea", Units: 1}},
	})
	check(err)
	assert.Len(t, receipt.Lines, 2)
	_, err = store.Confirm(ctx, "ada", "1001")
	check(err)

	receipt, err = store.Return(ctx, stock.Return{
		ID: "refund-7", Buyer: "ada", OrderID: "1001",
		Lines: []stock.Line{{SKU: "tea", Units: 1}}, Restock: true,
	})
	check(err)
	assert.Equal(t, []stock.Line{{SKU: "tea", Units: 1}}, receipt.Returned)
}
