package backend

import (
	"context"
	"database/sql"
	"time"

	"github.com/shopcache/shopcache/examples/internal/wait"
	"github.com/shopcache/shopcache/examples/shop/bakery"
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

// adoptOutbox moves the rows of the first release's outbox to the library's. Instances of
// that release may still be writing, so it goes on until ctx ends or the table is dropped.
func adoptOutbox(ctx context.Context, cfg bakery.Config, catalog *bakery.CachedCatalog) {
	for {
		var moved []int64
		err := catalog.Change(ctx, true, func(tx *sql.Tx) (_ []int64, err error) {
			moved, err = takeOldRows(ctx, tx, cfg.Database.Dialect)
			return moved, err
		})
		if sqldb.NoTable(err) {
			return
		}
		if err != nil && ctx.Err() == nil {
			cfg.Logger.WarnContext(ctx, "moving the rows of shopcache_demo_outbox failed", "error", err)
		}
		if (err != nil || len(moved) == 0) && !wait.For(ctx, time.Second) {
			return
		}
	}
}

// takeOldRows deletes some rows, and returns their products.
func takeOldRows(ctx context.Context, tx *sql.Tx, dialect bakery.Dialect) (products []int64, err error) {
	rows, err := tx.QueryContext(ctx, `SELECT id, product FROM shopcache_demo_outbox ORDER BY id LIMIT 500`)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var ids []string
	for rows.Next() {
		var id string
		var product int64
		if err := rows.Scan(&id, &product); err != nil {
			return nil, err
		}
		ids, products = append(ids, id), append(products, product)
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	for _, id := range ids {
		if _, err := tx.ExecContext(ctx, dialect.Bind(`DELETE FROM shopcache_demo_outbox WHERE id = ?`), id); err != nil {
			return nil, err
		}
	}
	return products, nil
}
