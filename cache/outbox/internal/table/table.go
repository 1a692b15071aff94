// Package table is the outbox's table, and the statements on it.
//
// Nothing here keeps a position. Transactions commit in another order than they wrote, so
// a row counts as new for as long as it exists. No statement waits for an open transaction.
package table

import (
	"context"
	"database/sql"
	"slices"
	"strings"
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

	schema string // quoted and with its dot, or empty
}

// Find returns the table that the pool's connections see. On PostgreSQL it notes the schema. A caller's
// transaction may have another search_path, and would write to a table that no worker reads, or to none.
func Find(ctx context.Context, db sqldb.DB, name string) (Table, error) {
	t := Table{DB: db, Name: name}
	if db.Kind != sqldb.PostgreSQL {
		return t, nil
	}
	query := "SELECT relnamespace::regnamespace::text || '.' FROM pg_class WHERE oid = '" + outbox.Name + "'::regclass"
	_, err := db.Row(ctx, db.Pool, query, nil, &t.schema)
	if strings.Contains(t.schema, "?") { // it would be taken for an argument
		t.schema = ""
	}
	return t, err
}

// Insert writes rows in the caller's transaction.
func (t Table) Insert(ctx context.Context, tx sqldb.Execer, holder, now int64, rows []Row) error {
	values := make([][]any, len(rows))
	for i, row := range rows {
		s := encode(row.Parcel)
		values[i] = []any{row.ID, t.Name, holder, int64(0), now, int64(0), s.cache, s.filter, s.needs, s.again, s.refs, row.Home}
	}
	into := outbox
	into.Name = t.schema + outbox.Name
	return t.DB.Insert(ctx, tx, into, values, "")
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
		return t.schema + outbox.Name
	}
}
