package bakery_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/internal/mariadbtest"
	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/stock"
)

func TestTables(t *testing.T) {
	for name, dsn := range map[string]func(*testing.T) string{
		"SQLite":  func(*testing.T) string { return "" },
		"MariaDB": func(t *testing.T) string { return mariadbtest.Start(t).DSN() },
	} {
		t.Run(name, func(t *testing.T) {
			db, err := backend.OpenDatabase(t.Context(), dsn(t))
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, db.Close()) })
			require.NoError(t, db.Seed(t.Context()))
			for name, test := range map[string]func(*testing.T, bakery.Ledger){
				"redelivery":   redeliveryCountsOnce,
				"names":        namesAreBytes,
				"late event":   aLateEventMovesNoOrderBack,
				"totals":       totalsStopAtThePosition,
				"records":      recordsComeByPosition,
				"failed batch": onlyRefusedValuesMakeABadEvent,
			} {
				t.Run(name, func(t *testing.T) { test(t, db.Ledger(name)) })
			}
		})
	}
}

// sold is an event that sells one cake.
func sold(shard int, position int64, buyer string) stock.Event {
	id := fmt.Sprintf("e-%d-%d", shard, position)
	return stock.Event{
		ID: id, Kind: stock.KindSold, Shard: shard, Position: position, Record: "record of " + id,
		Buyer: buyer, OrderID: "1", Lines: []stock.Line{{SKU: "cake", Units: 1}},
		Changes: []stock.Change{{SKU: "cake", Level: stock.Level{Available: -1, Sold: 1}}},
	}
}

// assertCakes checks all three tables, after events of shard 0 that each sold a cake.
func assertCakes(t *testing.T, l bakery.Ledger, want int) {
	t.Helper()
	units, err := l.UnitsSold(t.Context(), "cake")
	require.NoError(t, err)
	assert.EqualValues(t, want, units, "orders")
	totals, err := l.Books().Totals(t.Context(), 0, math.MaxInt64, []string{"cake"})
	require.NoError(t, err)
	assert.EqualValues(t, want, totals["cake"].Sold, "ledger")
	assert.Len(t, allRecords(t, l), want)
}

func allRecords(t *testing.T, l bakery.Ledger) (records []string) {
	t.Helper()
	for record, err := range l.Records(t.Context()) {
		require.NoError(t, err)
		records = append(records, record)
	}
	return records
}

func redeliveryCountsOnce(t *testing.T, l bakery.Ledger) {
	var events []stock.Event
	for n := range int64(700) {
		events = append(events, sold(0, n+1, fmt.Sprint(n)))
	}
	for _, batch := range [][]stock.Event{events[:300], events[:300], events, nil} {
		require.NoError(t, l.Record(t.Context(), batch))
	}
	assertCakes(t, l, len(events))
}

func namesAreBytes(t *testing.T, l bakery.Ledger) {
	names := []string{"ann", "Ann", "ann ", "änn", "ann\x00", "\xff", "\xfe", "7", "007", "7.0", `'); --\?`, strings.Repeat("é", 128)}
	var events []stock.Event
	for i, name := range names {
		byBuyer, byOrder := sold(0, int64(2*i+1), name), sold(0, int64(2*i+2), "bob")
		byOrder.OrderID, byOrder.ID = name, name[:min(len(name), 64)]
		events = append(events, byBuyer, byOrder)
	}
	require.NoError(t, l.Record(t.Context(), events))
	assertCakes(t, l, len(events))
}

func aLateEventMovesNoOrderBack(t *testing.T, l bakery.Ledger) {
	for _, step := range []struct {
		kind     stock.Kind
		position int64
		sold     int64
	}{
		{stock.KindConfirmed, 3, 1}, {stock.KindHeld, 1, 1}, {stock.KindExpired, 2, 1},
		{"of a later release", 4, 1}, {stock.KindCancelled, 6, 0}, {stock.KindSold, 5, 0},
	} {
		event := sold(0, step.position, "ann")
		event.Kind = step.kind
		require.NoError(t, l.Record(t.Context(), []stock.Event{event}))
		units, err := l.UnitsSold(t.Context(), "cake")
		require.NoError(t, err)
		assert.Equal(t, step.sold, units, "after %s", step.kind)
	}
}

func totalsStopAtThePosition(t *testing.T, l bakery.Ledger) {
	require.NoError(t, l.Record(t.Context(), []stock.Event{sold(0, 1, "a"), sold(0, 5, "b"), sold(0, 6, "c"), sold(1, 2, "d")}))
	totals, err := l.Books().Totals(t.Context(), 0, 5, []string{"cake", "Cake"})
	require.NoError(t, err)
	assert.Equal(t, map[string]stock.Level{"cake": {Available: -2, Sold: 2}}, totals)
}

// Three shards share every position, so pages end in the middle of one.
func recordsComeByPosition(t *testing.T, l bakery.Ledger) {
	var want []string
	var batches [3][]stock.Event
	for n := range 2100 {
		event := sold(n%3, int64(n/3+1), fmt.Sprint(n))
		want, batches[n%3] = append(want, event.Record), append(batches[n%3], event)
	}
	for _, batch := range batches {
		require.NoError(t, l.Record(t.Context(), batch))
	}
	assert.Equal(t, want, allRecords(t, l))
}

func onlyRefusedValuesMakeABadEvent(t *testing.T, l bakery.Ledger) {
	exec := func(statement string) {
		_, err := l.DB.ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}
	events := []stock.Event{sold(0, 1, "ann"), sold(0, 2, "bob"), sold(0, 3, "cat")}
	events[1].Lines[0].Units = 13

	exec("ALTER TABLE shopcache_demo_orders RENAME TO away")
	err := l.Record(t.Context(), events)
	exec("ALTER TABLE away RENAME TO shopcache_demo_orders")
	require.ErrorContains(t, err, "record orders")
	assert.NotContains(t, err.Error(), "bad event")
	assertCakes(t, l, 0)

	exec("ALTER TABLE shopcache_demo_orders ADD COLUMN lucky INT AS (units) CHECK (lucky <> 13)")
	require.ErrorContains(t, l.Record(t.Context(), events), "bad event "+events[1].ID)
	require.NoError(t, l.Record(t.Context(), []stock.Event{events[0], events[2]}))
	assertCakes(t, l, 2)
}
