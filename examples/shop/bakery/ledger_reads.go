package bakery

import (
	"context"
	"database/sql"
	"fmt"
	"iter"

	"github.com/shopcache/shopcache/stock"
)

const recordsPerPage = 2000

// Books is the Ledger as Reconcile wants it.
func (l Ledger) Books() stock.Books { return stock.Books{Consumer: "ledger", Totals: l.totals} }

func (l Ledger) totals(ctx context.Context, shard int, position int64, skus []string) (map[string]stock.Level, error) {
	args := []any{[]byte(l.Sale), shard, position}
	for _, sku := range skus {
		args = append(args, []byte(sku))
	}
	totals := map[string]stock.Level{}
	query := `SELECT sku, SUM(available), SUM(held), SUM(sold) FROM shopcache_demo_ledger
		WHERE sale = ? AND shard = ? AND position <= ? AND sku IN ` + placeholders(len(skus)) + ` GROUP BY sku`
	return totals, eachRow(ctx, l.DB, query, args, func(row *sql.Rows) error {
		var sku string
		var level stock.Level
		err := row.Scan(&sku, &level.Available, &level.Held, &level.Sold)
		totals[sku] = level
		return err
	})
}

// Records yields every event's record by position, for Restore. The first page
// has one row, which is all that a start-up reads when nothing is lost.
func (l Ledger) Records(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		var after bookmark
		for size := 1; ; size = recordsPerPage {
			page, err := l.nextPage(ctx, &after, size)
			if err != nil {
				yield("", err)
				return
			}
			for _, record := range page {
				if !yield(record, nil) {
					return
				}
			}
			if len(page) < size {
				return
			}
		}
	}
}

// bookmark is the last event read. It needs the ID, since shards can share a position.
type bookmark struct {
	position int64
	id       string
}

// nextPage returns the records after the bookmark, and moves it on.
func (l Ledger) nextPage(ctx context.Context, after *bookmark, size int) (page []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	const query = `SELECT position, id, record FROM shopcache_demo_events
		WHERE sale = ? AND position >= ? AND (position > ? OR id > ?) ORDER BY position, id LIMIT ?`
	args := []any{[]byte(l.Sale), after.position, after.position, []byte(after.id), size}
	err = eachRow(ctx, l.DB, query, args, func(row *sql.Rows) error {
		var record string
		err := row.Scan(&after.position, &after.id, &record)
		page = append(page, record)
		return err
	})
	return page, err
}

// UnitsSold adds up a SKU's sold orders. It reads all orders of the sale.
func (l Ledger) UnitsSold(ctx context.Context, sku string) (units int64, err error) {
	const query = `SELECT COALESCE(SUM(units), 0) FROM shopcache_demo_orders WHERE sale = ? AND sku = ? AND state = ?`
	if err := l.DB.QueryRowContext(ctx, query, []byte(l.Sale), []byte(sku), string(stock.Sold)).Scan(&units); err != nil {
		return 0, fmt.Errorf("add up the orders: %w", err)
	}
	return units, nil
}
