package bakery_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/internal/testkit/dbserver"
	"github.com/shopcache/shopcache/internal/testkit/mariadbtest"
	"github.com/shopcache/shopcache/internal/testkit/proctest"
	"github.com/shopcache/shopcache/stock"
)

func TestTables(t *testing.T) {
	for name, address := range map[string]func(*testing.T) backend.Address{
		"SQLite":  func(*testing.T) backend.Address { return backend.Address{} },
		"MariaDB": func(t *testing.T) backend.Address { return backend.Address{MySQL: mariadbtest.Start(t).DSN()} },
		"PostgreSQL": func(t *testing.T) backend.Address {
			server, err := dbserver.PostgreSQL(t.Context())
			proctest.Require(t, err)
			t.Cleanup(server.Close)
			return backend.Address{PostgreSQL: server.DSN(dbserver.User, dbserver.Database)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, err := backend.OpenDatabase(t.Context(), address(t))
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, db.Close()) })
			require.NoError(t, db.CreateTables(t.Context()))
			for name, test := range map[string]func(*testing.T, bakery.OrderTable){
				"names":      namesAreBytes,
				"late event": aLateEventMovesNoOrderBack,
				"listing":    aListingIsReplaced,
			} {
				t.Run(name, func(t *testing.T) { test(t, bakery.OrderTable{DB: db.Database, Sale: name}) })
			}
		})
	}
}

func event(kind stock.Kind, position int, buyer, order string) stock.Event {
	return stock.Event{Kind: kind, Position: int64(position), Buyer: buyer, OrderID: order, Lines: []stock.Line{{SKU: "cake", Units: 1}}}
}

// write books some events, and returns the cakes that are sold afterwards.
func write(t *testing.T, orders bakery.OrderTable, events ...stock.Event) int {
	t.Helper()
	tx, err := orders.DB.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	require.NoError(t, orders.Write(t.Context(), tx, events))
	require.NoError(t, tx.Commit())
	units, err := orders.UnitsSold(t.Context(), "cake")
	require.NoError(t, err)
	return int(units)
}

func namesAreBytes(t *testing.T, orders bakery.OrderTable) {
	names := []string{"ann", "Ann", "ann ", "änn", "ann\x00", "\xff", "\xfe", "7", "007", "7.0", `'); --\?`, strings.Repeat("é", 128)}
	var events []stock.Event
	for i, name := range names {
		events = append(events, event(stock.KindSold, 2*i+1, name, "1"), event(stock.KindSold, 2*i+2, "bob", name))
	}
	assert.Equal(t, len(events), write(t, orders, events...))
}

func aLateEventMovesNoOrderBack(t *testing.T, orders bakery.OrderTable) {
	ann := func(kind stock.Kind, position int) stock.Event { return event(kind, position, "ann", "1") }
	assert.Equal(t, 1, write(t, orders, ann(stock.KindHeld, 2), ann(stock.KindConfirmed, 3), ann("of a later release", 4)))
	assert.Equal(t, 1, write(t, orders, ann(stock.KindExpired, 1)))
	assert.Equal(t, 0, write(t, orders, ann(stock.KindCancelled, 6)))
	assert.Equal(t, 0, write(t, orders, ann(stock.KindSold, 5)))
}

func aListingIsReplaced(t *testing.T, orders bakery.OrderTable) {
	for i, name := range []string{"Bun", "Bun?"} {
		tx, err := orders.DB.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		product, err := bakery.ProductTable{DB: orders.DB}.Put(t.Context(), tx, 1, bakery.Details{Name: name, PriceCents: 90})
		require.NoError(t, err)
		require.NoError(t, tx.Commit())
		assert.Equal(t, bakery.Product{ID: 1, Name: name, PriceCents: 90, Revision: int64(i + 1)}, product)
	}
}
