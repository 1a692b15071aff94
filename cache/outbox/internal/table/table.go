// Package table is the outbox's table, and the statements on it.
//
// Nothing here keeps a position. Transactions commit in another order than they wrote, so
// a row counts as new for as long as it exists. No statement waits for an open transaction.
package table

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/shopcache/shopcache/internal/sqldb"
)

const (
	// PageRows is how many rows are read at a time.
	PageRows = 250
	// Nobody is the holder of a row that is left to whoever finds it.
	Nobody = 0
	// answerWithin bounds a statement of the workers, so that a silent connection cannot stop them.
	answerWithin = 30 * time.Second
)

var outbox = sqldb.Table{
	Name: "shopcache_outbox",
	Columns: []sqldb.Column{
		sqldb.Int("id"),
		sqldb.Name("outbox", 128),
		sqldb.Int("holder"),  // who is expected to deliver it
		sqldb.Int("due"),     // in Unix milliseconds, or 0 for at once
		sqldb.Int("written"), // in Unix milliseconds
		sqldb.Int("sent"),    // 1 if only the repeat is left
		sqldb.Name("cache_name", 128),
		sqldb.Name("filter_name", 128),
		sqldb.Int("needs"),
		sqldb.Int("again_ms"),
		sqldb.Blob("refs"),
		sqldb.Int("home"), // the number of the writer's Redis, or 0 if it was not known
	},
	Key: []string{"id"},
	Indexes: []sqldb.Index{
		{Name: "held", Columns: []string{"holder", "due", "id"}},
		{Name: "due", Columns: []string{"outbox", "due", "id"}},
	},
}

// Schema has the table.
var Schema = sqldb.Schema{Name: "outbox", Tables: []sqldb.Table{outbox}}

// Table is the rows of the outboxes with one name.
type Table struct {
	DB   sqldb.DB
	Name string

	located sqldb.Table
}

// Open makes the table if it is missing, and returns the rows with that name.
func Open(ctx context.Context, pool *sql.DB, name string) (Table, error) {
	db, err := sqldb.Open(ctx, pool, Schema)
	if err != nil {
		return Table{}, err
	}
	located, err := db.Locate(ctx, outbox)
	return Table{DB: db, Name: name, located: located}, err
}

// Insert writes rows in the caller's transaction.
func (t Table) Insert(ctx context.Context, tx sqldb.Execer, holder, now int64, rows []Row) error {
	values := make([][]any, len(rows))
	for i, row := range rows {
		s := encode(row.Parcel)
		values[i] = []any{row.ID, t.Name, holder, int64(0), now, int64(0), s.cache, s.filter, s.needs, s.again, s.refs, row.Home}
	}
	return t.DB.Insert(ctx, tx, t.located, values, "")
}

// Due returns a page of the holder's rows that are due, without those of some caches.
func (t Table) Due(ctx context.Context, holder, now int64, except []string) (rows []Row, err error) {
	query := "SELECT id, sent, cache_name, filter_name, needs, again_ms, refs, home FROM " + t.through("shopcache_outbox_held") +
		" WHERE holder = ? AND due <= ? AND outbox = ?"
	args := []any{holder, now, t.Name}
	if len(except) > 0 {
		query += " AND cache_name NOT IN " + sqldb.List(len(except))
	}
	for _, cache := range except {
		args = append(args, cache)
	}
	return page(ctx, t, query, args, func(found *sql.Rows) (Row, error) {
		var id, sent, home int64
		var s stored
		err := found.Scan(&id, &sent, &s.cache, &s.filter, &s.needs, &s.again, &s.refs, &home)
		row := s.decode()
		row.ID, row.Sent, row.Home = id, sent != 0, home
		return row, err
	})
}

// Head is what the sweep needs of a row.
type Head struct{ ID, Holder, Due, Written, Sent int64 }

// First returns the page of rows that are due first, in the order in which their holders take them.
func (t Table) First(ctx context.Context) ([]Head, error) {
	query := "SELECT id, holder, due, written, sent FROM " + t.through("shopcache_outbox_due") + " WHERE outbox = ?"
	return page(ctx, t, query, []any{t.Name}, func(found *sql.Rows) (h Head, err error) {
		err = found.Scan(&h.ID, &h.Holder, &h.Due, &h.Written, &h.Sent)
		return h, err
	})
}

func page[T any](ctx context.Context, t Table, query string, args []any, scan func(*sql.Rows) (T, error)) (all []T, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	err = sqldb.Retry(ctx, func() error {
		all = nil
		return t.DB.Each(ctx, t.DB.Pool, query+" ORDER BY due, id LIMIT ?", append(slices.Clip(args), PageRows), func(found *sql.Rows) error {
			one, err := scan(found)
			all = append(all, one)
			return err
		})
	})
	return all, err
}

// through names the table, and the index to use. The planners' statistics say little about a table that is mostly empty.
func (t Table) through(index string) string {
	switch t.DB.Kind {
	case sqldb.MySQL:
		return outbox.Name + " FORCE INDEX (" + index + ")"
	case sqldb.SQLite:
		return outbox.Name + " INDEXED BY " + index
	default:
		return t.located.Name
	}
}
