package guides_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

func recordSales(ctx context.Context, tx *sql.Tx, events []stock.Event) error {
	for _, e := range events {
		if e.Kind != stock.KindSold && e.Kind != stock.KindConfirmed {
			continue
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO sales VALUES ($1, $2)", e.Buyer, e.OrderID)
		if err != nil {
			return err
		}
	}
	return nil
}

func TestTheLedgerWritesTheShopsRows(t *testing.T) {
	ctx, db := t.Context(), dbtest.New(t, sqldb.SQLite).Open(t)
	client := redistest.Start(t, redistest.Mini).Client(t)
	check := func(err error) { require.NoError(t, err) }
	_, err := db.Exec("CREATE TABLE sales (buyer TEXT, id TEXT)")
	check(err)

	books, err := ledger.Open(ctx, client, db, ledger.Config{
		Stock:    stock.Config{Name: "shop"},
		OnEvents: recordSales, // optional
	})
	check(err)
	store := books.Store()
	check(store.Create(ctx, stock.Item{SKU: "cake", Units: 500}))

	_, err = store.Deduct(ctx, stock.Order{ID: "1001", Buyer: "ada", Lines: []stock.Line{{SKU: "cake", Units: 1}}})
	check(err)
	_, err = store.Settle(ctx, "cake", 0)
	check(err)
	check(books.Close())
	var buyer string
	check(db.QueryRow("SELECT buyer FROM sales WHERE id = '1001'").Scan(&buyer))
	assert.Equal(t, "ada", buyer)
}
