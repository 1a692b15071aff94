package bakery

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/shopcache/shopcache/stock"
)

// ledgerTimeout bounds a transaction or a query. A handler that hangs would hold up its shard.
const ledgerTimeout = 30 * time.Second

// Ledger keeps the books of one sale in SQL.
type Ledger struct {
	// DB must be the primary: Totals has to see what Record has committed.
	DB      *sql.DB
	Dialect Dialect
	// Sale names the sale, in the tables and in Redis's keys.
	Sale string

	fence *Fence // set when a job writes
}

// orderStates has the kinds of event that move an order. The others pass.
var orderStates = map[stock.Kind]stock.State{
	stock.KindHeld:      stock.Held,
	stock.KindSold:      stock.Sold,
	stock.KindConfirmed: stock.Sold,
	stock.KindCancelled: stock.Cancelled,
	stock.KindExpired:   stock.Expired,
}

// Record is the handler for Relay and ReplayDeadLetters. Only an event whose
// values the database refuses is a BadEvent; any other error brings the batch again.
func (l Ledger) Record(ctx context.Context, events []stock.Event) error {
	if len(events) == 0 {
		return nil
	}
	err := l.commit(ctx, events)
	switch {
	case !l.Dialect.refused(err):
		return err
	case len(events) == 1:
		return stock.BadEvent(events[0], err)
	}
	// The error does not say which event it was, so halve the batch until one is left.
	half := len(events) / 2
	if err := l.Record(ctx, events[:half]); err != nil {
		return err
	}
	return l.Record(ctx, events[half:])
}

// commit stores the events that are new, all or none. If two instances race with
// one batch, the key on the ID fails the slower, whose next try finds nothing new.
func (l Ledger) commit(ctx context.Context, events []stock.Event) error {
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	tx, err := l.begin(ctx)
	if err != nil {
		return fmt.Errorf("record events: %w", err)
	}
	defer func() { _ = tx.Rollback() }()
	known, err := l.known(ctx, tx, events)
	if err != nil {
		return fmt.Errorf("look up events: %w", err)
	}

	sale := []byte(l.Sale)
	var records, changes, lines [][]any
	for _, e := range events {
		if known[e.ID] {
			continue
		}
		records = append(records, []any{sale, []byte(e.ID), e.Position, []byte(e.Record)})
		for _, c := range e.Changes {
			changes = append(changes, []any{sale, e.Shard, []byte(c.SKU), e.Position, c.Available, c.Held, c.Sold})
		}
		if state, moves := orderStates[e.Kind]; moves {
			for _, line := range e.Lines {
				lines = append(lines, []any{sale, []byte(e.Buyer), []byte(e.OrderID), []byte(line.SKU), line.Units, string(state), e.Position})
			}
		}
	}

	if err := insert(ctx, tx, "shopcache_demo_events (sale, id, position, record)", records, ""); err != nil {
		return fmt.Errorf("record events: %w", err)
	}
	if err := insert(ctx, tx, "shopcache_demo_ledger (sale, shard, sku, position, available, held, sold)", changes, ""); err != nil {
		return fmt.Errorf("record changes: %w", err)
	}
	if err := insert(ctx, tx, "shopcache_demo_orders (sale, buyer, order_id, sku, units, state, position)", lines, l.Dialect.keepLater); err != nil {
		return fmt.Errorf("record orders: %w", err)
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("commit events: %w", err)
	}
	return nil
}

func (l Ledger) begin(ctx context.Context) (*sql.Tx, error) {
	if l.fence != nil {
		return l.fence.Begin(ctx)
	}
	return l.DB.BeginTx(ctx, nil)
}

// known returns the IDs of those events that an earlier delivery stored.
func (l Ledger) known(ctx context.Context, tx *sql.Tx, events []stock.Event) (map[string]bool, error) {
	args := []any{[]byte(l.Sale)}
	for _, e := range events {
		args = append(args, []byte(e.ID))
	}
	known := map[string]bool{}
	query := `SELECT id FROM shopcache_demo_events WHERE sale = ? AND id IN ` + placeholders(len(events))
	return known, eachRow(ctx, tx, query, args, func(row *sql.Rows) error {
		var id string
		err := row.Scan(&id)
		known[id] = true
		return err
	})
}
