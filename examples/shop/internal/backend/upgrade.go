package backend

import (
	"context"

	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/stock/ledger"
)

// ImportSale hands the ledger the events that the first release kept in
// shopcache_demo_events. Call it before the shop starts. Only the first call that finds events imports them.
func (d *Database) ImportSale(ctx context.Context, name string) error {
	query := d.Dialect.Bind(`SELECT record FROM shopcache_demo_events WHERE sale = ? ORDER BY position, id`)
	return ledger.Import(ctx, d.DB, name, func(yield func(string, error) bool) {
		rows, err := d.QueryContext(ctx, query, []byte(name))
		if sqldb.NoTable(err) {
			return
		}
		if err != nil {
			yield("", err)
			return
		}
		defer func() { _ = rows.Close() }()
		for rows.Next() {
			var record string
			err := rows.Scan(&record)
			if !yield(record, err) {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield("", err)
		}
	})
}
