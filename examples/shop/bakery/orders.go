package bakery

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/shopcache/shopcache/stock"
)

// OrderTable holds the order lines of one sale, as its events left them.
type OrderTable struct {
	DB   Database
	Sale string
}

// orderStates has the kinds of event that move an order. The others pass.
var orderStates = map[stock.Kind]stock.State{
	stock.KindHeld:      stock.Held,
	stock.KindSold:      stock.Sold,
	stock.KindConfirmed: stock.Sold,
	stock.KindCancelled: stock.Cancelled,
	stock.KindExpired:   stock.Expired,
}

// Write is the ledger's OnEvents, so it gets each event once. If the table refuses
// a row, the ledger finds the event and sets it aside as a dead letter.
func (t OrderTable) Write(ctx context.Context, tx *sql.Tx, events []stock.Event) error {
	// Only the last event of each line counts: PostgreSQL lets a statement change a row once.
	type key struct{ buyer, order, sku string }
	written := map[key]bool{}
	var rows [][]any
	for _, e := range slices.Backward(events) {
		state, moves := orderStates[e.Kind]
		for _, line := range e.Lines {
			if k := (key{e.Buyer, e.OrderID, line.SKU}); moves && !written[k] {
				written[k] = true
				rows = append(rows, []any{[]byte(t.Sale), []byte(k.buyer), []byte(k.order), []byte(k.sku), line.Units, string(state), e.Position})
			}
		}
	}
	const into = "shopcache_demo_orders (sale, buyer, order_id, sku, units, state, position)"
	if err := t.DB.in(tx).insert(ctx, into, rows, t.DB.Dialect.keepLater); err != nil {
		return fmt.Errorf("record orders: %w", err)
	}
	return nil
}

// UnitsSold adds up a SKU's sold orders. It reads all orders of the sale.
func (t OrderTable) UnitsSold(ctx context.Context, sku string) (units int64, err error) {
	const query = `SELECT COALESCE(SUM(units), 0) FROM shopcache_demo_orders WHERE sale = ? AND sku = ? AND state = ?`
	if err := t.DB.pool().row(ctx, query, []byte(t.Sale), []byte(sku), string(stock.Sold)).Scan(&units); err != nil {
		return 0, fmt.Errorf("add up the orders: %w", err)
	}
	return units, nil
}
