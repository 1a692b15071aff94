// Package sqlcart keeps carts in PostgreSQL, MySQL, MariaDB or SQLite. Give the [Table]
// to a cart.Store as its Database. Bring your own driver.
package sqlcart

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/sqldb"
)

// ownersAtOnce is the most owners in one statement.
const ownersAtOnce = 500

// Table holds the carts of one Store. It is safe for concurrent use, and needs no
// closing. The Store deletes the rows that are past its MaxAge.
type Table struct {
	db    sqldb.DB
	table sqldb.Table
	name  string
}

var (
	_ cart.Database = (*Table)(nil)
	_ cart.Purger   = (*Table)(nil)
)

// Load returns the records of those owners that have one.
func (t *Table) Load(ctx context.Context, owners []string) ([]cart.Record, error) {
	var records []cart.Record
	for part := range slices.Chunk(owners, ownersAtOnce) {
		where, args := t.whereOwners(part)
		query := "SELECT owner, version, data FROM " + t.table.Name + where
		found, err := collect(ctx, t.db, query, args, func(row *sql.Rows, r *cart.Record) error {
			return row.Scan(&r.Owner, &r.Version, &r.Data)
		})
		if err != nil {
			return nil, fmt.Errorf("sqlcart: loading: %w", err)
		}
		records = append(records, found...)
	}
	return records, nil
}

// Save stores each record, unless its owner's row has a higher Version. After an error
// some may be stored; saving them again is harmless.
func (t *Table) Save(ctx context.Context, records []cart.Record) error {
	// Rows that are locked in one order rarely deadlock. Of an owner's records, the newest comes first and stays.
	records = slices.SortedFunc(slices.Values(records), func(a, b cart.Record) int {
		return cmp.Or(strings.Compare(a.Owner, b.Owner), cmp.Compare(b.Version, a.Version))
	})
	records = slices.CompactFunc(records, func(a, b cart.Record) bool { return a.Owner == b.Owner })

	rows := make([][]any, len(records))
	for i, r := range records {
		if len(r.Owner) > maxOwnerBytes {
			return errs.Wrapf(cart.ErrInvalid, "an owner has %d bytes; the limit is %d", len(r.Owner), maxOwnerBytes)
		}
		if r.UpdatedAt.IsZero() { // the next purge would take the row
			r.UpdatedAt = time.Now()
		}
		rows[i] = []any{t.id(t.name), t.id(r.Owner), r.Version, r.UpdatedAt.Unix(), []byte(r.Data)}
	}
	keepNewer := t.db.KeepHigher(t.table, "version")
	if err := sqldb.Retry(ctx, func() error { return t.db.Insert(ctx, t.db.Pool, t.table, rows, keepNewer) }); err != nil {
		return fmt.Errorf("sqlcart: saving: %w", err)
	}
	return nil
}

// Purge implements [cart.Purger]. Leave it to the Store, which knows its MaxAge: an
// emptied row that goes too soon no longer keeps a deleted cart from coming back.
func (t *Table) Purge(ctx context.Context, before time.Time, limit int) (int, error) {
	// The rows are found first, since a DELETE over a range would lock others in MySQL.
	query := "SELECT owner FROM " + t.table.Name + " WHERE shop = ? AND updated_at < ? ORDER BY updated_at LIMIT ?"
	args := []any{t.id(t.name), before.Unix(), max(limit, 0)}
	owners, err := collect(ctx, t.db, query, args, func(row *sql.Rows, owner *string) error { return row.Scan(owner) })
	if err != nil {
		return 0, fmt.Errorf("sqlcart: purging: %w", err)
	}

	var purged int64
	for part := range slices.Chunk(owners, ownersAtOnce) {
		where, args := t.whereOwners(part)
		err := sqldb.Retry(ctx, func() error {
			// A cart may have been saved since it was found, so its age is checked again.
			result, err := t.db.Exec(ctx, t.db.Pool, "DELETE FROM "+t.table.Name+where+" AND updated_at < ?", append(args, before.Unix())...)
			if err != nil {
				return err
			}
			deleted, err := result.RowsAffected()
			purged += deleted
			return err
		})
		if err != nil {
			return int(purged), fmt.Errorf("sqlcart: purging: %w", err)
		}
	}
	return int(purged), nil
}

func (t *Table) whereOwners(owners []string) (where string, args []any) {
	args = append(args, t.id(t.name))
	for _, owner := range owners {
		args = append(args, t.id(owner))
	}
	return " WHERE shop = ? AND owner IN " + sqldb.List(len(owners)), args
}

// id returns a name as the table stores it. The shop's table has BLOBs in SQLite too.
func (t *Table) id(name string) any {
	if t.table.Name == shopTable.Name {
		return []byte(name)
	}
	return name
}

func collect[T any](ctx context.Context, db sqldb.DB, query string, args []any, scan func(*sql.Rows, *T) error) (all []T, err error) {
	err = sqldb.Retry(ctx, func() error {
		all = nil
		return db.Each(ctx, db.Pool, query, args, func(row *sql.Rows) error {
			var one T
			err := scan(row, &one)
			all = append(all, one)
			return err
		})
	})
	return all, err
}
