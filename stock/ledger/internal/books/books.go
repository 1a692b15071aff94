// Package books keeps one store's events and levels in SQL.
//
// Booking is cheap: it appends the events, and adds their changes to the levels. Once
// Redis has forgotten them, [Books.Fold] moves the events into a summary, from which a restore
// starts, and keeps the last of each order for good. Requests are kept for good as they are booked.
package books

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

const (
	// timeout bounds a query or a transaction that runs none of the shop's code.
	timeout = 30 * time.Second
	// listSize is the most values in a statement's list.
	listSize = 500
)

var errRemoved = errors.New("the store's books were removed")

// Books are the rows of one store. Bind or Load comes before any other call.
type Books struct {
	DB   sqldb.DB
	Name string

	store record.Identity
}

// Stage says how much of the store's past the books have.
type Stage int

// The stages. Books with a past go from Importing through Imported to Complete.
const (
	Importing Stage = 0
	// Imported books have what a Relay had stored at some time. It may have stored more since.
	Imported Stage = 2
	// Complete books lack no event but those that Redis will deliver.
	Complete Stage = 1
)

// Load finds out which store the books are of. The identity is zero if there are no books yet.
func (b *Books) Load(ctx context.Context) (id record.Identity, stage Stage, err error) {
	query := "SELECT store_id, shards, complete FROM " + stores.Name + " WHERE store = ?"
	id.Journal, err = b.row(ctx, query, []any{b.Name}, &id.ID, &id.Shards, &stage)
	b.store = id
	return id, stage, err
}

// Bind opens the books of a store, unless they are open. It refuses if they are another's.
func (b *Books) Bind(ctx context.Context, id record.Identity, stage Stage) error {
	row := []any{b.Name, id.ID, id.Shards, int(stage), 0, 0}
	var known string
	err := b.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if err := b.DB.Insert(ctx, tx, stores, [][]any{row}, b.DB.KeepExisting(stores)); err != nil {
			return err
		}
		if err := b.lock(ctx, tx, stores, "store_id", "store = ?", []any{b.Name}, &known); err != nil || known != id.ID {
			return err
		}
		rows := make([][]any, id.Shards)
		for i := range rows {
			rows[i] = []any{b.Name, i, id.ID, 0, 0}
		}
		return b.DB.Insert(ctx, tx, shards, rows, b.DB.KeepExisting(shards))
	})
	if err == nil && known != id.ID {
		return fmt.Errorf("%w: the ledger of %s has the books of store %s, not of %s", fault.ErrConflict, b.Name, known, id.ID)
	}
	b.store = id
	return err
}

// Remove deletes the store's rows from the tables.
func (b *Books) Remove(ctx context.Context, tables []sqldb.Table) error {
	// It has no deadline of its own, since the books may be large.
	return Label(ctx, b.DB.Transact(ctx, nil, func(tx *sql.Tx) error {
		for _, t := range tables {
			if _, err := b.DB.Exec(ctx, tx, "DELETE FROM "+t.Name+" WHERE store = ?", b.Name); err != nil {
				return err
			}
		}
		return nil
	}))
}

// Advance takes the books to the next stage, unless another instance has.
func (b *Books) Advance(ctx context.Context, from, to Stage) error {
	_, err := b.exec(ctx, "UPDATE "+stores.Name+" SET complete = ? WHERE store = ? AND complete = ?", int(to), b.Name, int(from))
	return err
}

// exec runs a statement by itself.
func (b *Books) exec(ctx context.Context, query string, args ...any) (result sql.Result, err error) {
	err = retry(ctx, func(ctx context.Context) error {
		result, err = b.DB.Exec(ctx, b.DB.Pool, query, args...)
		return err
	})
	return result, err
}

// row runs a query for one row by itself.
func (b *Books) row(ctx context.Context, query string, args []any, dest ...any) (found bool, err error) {
	err = retry(ctx, func(ctx context.Context) error {
		found, err = b.DB.Row(ctx, b.DB.Pool, query, args, dest...)
		return err
	})
	return found, err
}

// transact runs work, perhaps several times, until its transaction commits.
func (b *Books) transact(ctx context.Context, work func(context.Context, *sql.Tx) error) error {
	return b.transactWith(ctx, nil, work)
}

// snapshot is transact for work that only reads, and must see one moment.
func (b *Books) snapshot(ctx context.Context, work func(context.Context, *sql.Tx) error) error {
	if b.DB.Kind == sqldb.SQLite {
		return b.transact(ctx, work)
	}
	return b.transactWith(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}, work)
}

func (b *Books) transactWith(ctx context.Context, options *sql.TxOptions, work func(context.Context, *sql.Tx) error) error {
	return bounded(ctx, func(ctx context.Context) error {
		return b.DB.Transact(ctx, options, func(tx *sql.Tx) error { return work(ctx, tx) })
	})
}

func retry(ctx context.Context, attempt func(context.Context) error) error {
	return bounded(ctx, func(ctx context.Context) error {
		return sqldb.Retry(ctx, func() error { return attempt(ctx) })
	})
}

// bounded gives work a deadline, and its error a kind. All such work can be repeated.
func bounded(ctx context.Context, work func(context.Context) error) error {
	inner, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return Label(ctx, work(inner))
}

// Label makes an error of the database one of package stock.
func Label(ctx context.Context, err error) error {
	switch {
	case err == nil, errors.Is(err, fault.ErrUnreadable):
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return errs.Wrapf(fault.ErrUnavailable, "the ledger's database: %w", err)
}

// lock reads one row of a table, and keeps others from changing it until the transaction ends.
func (b *Books) lock(ctx context.Context, tx *sql.Tx, t sqldb.Table, columns, where string, args []any, dest ...any) error {
	var first string
	switch b.DB.Kind {
	case sqldb.SQLite: // only a write takes its lock
		first = "DELETE FROM " + t.Name + " WHERE 1 = 0"
	case sqldb.PostgreSQL: // an instance that is frozen or cut off must not keep the lock for hours
		first = "SET LOCAL idle_in_transaction_session_timeout = '1min'"
	}
	if first != "" {
		if _, err := tx.ExecContext(ctx, first); err != nil {
			return err
		}
	}
	found, err := b.DB.Row(ctx, tx, "SELECT "+columns+" FROM "+t.Name+" WHERE "+where+b.DB.ForUpdate(), args, dest...)
	if err == nil && !found {
		return errRemoved
	}
	return err
}

// entries runs a query for records.
func (b *Books) entries(ctx context.Context, on sqldb.Querier, query string, args ...any) (all []record.Entry, err error) {
	err = b.DB.Each(ctx, on, query, args, func(row *sql.Rows) error {
		var raw string
		if err := row.Scan(&raw); err != nil {
			return err
		}
		e, err := record.ParseEntry(raw)
		all = append(all, e)
		return err
	})
	return all, err
}

// withList returns the arguments of a statement that ends with a list.
func withList[T string | int64](list []T, first ...any) []any {
	for _, item := range list {
		first = append(first, item)
	}
	return first
}
