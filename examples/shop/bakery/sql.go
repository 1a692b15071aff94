package bakery

import (
	"context"
	"database/sql"
	"slices"
	"strings"
)

// rowsPerInsert keeps a statement within the databases' limits on parameters and size.
const rowsPerInsert = 200

// Database is where the shop keeps its rows. It must be the primary: a lagging
// replica would hand the cache an old row after its invalidation.
type Database struct {
	*sql.DB
	Dialect Dialect
}

// querier is what *sql.DB and *sql.Tx have in common.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// session runs statements that have ? for each argument, on the pool or in a transaction.
type session struct {
	on      querier
	dialect Dialect
}

func (d Database) pool() session         { return session{d.DB, d.Dialect} }
func (d Database) in(tx *sql.Tx) session { return session{tx, d.Dialect} }

func (s session) exec(ctx context.Context, statement string, args ...any) (sql.Result, error) {
	return s.on.ExecContext(ctx, s.dialect.Bind(statement), args...)
}

func (s session) row(ctx context.Context, query string, args ...any) *sql.Row {
	return s.on.QueryRowContext(ctx, s.dialect.Bind(query), args...)
}

// eachRow runs a query and calls scan for each row.
func (s session) eachRow(ctx context.Context, query string, args []any, scan func(*sql.Rows) error) error {
	rows, err := s.on.QueryContext(ctx, s.dialect.Bind(query), args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// insert adds rows to a table, many in each statement. tail follows the values.
func (s session) insert(ctx context.Context, into string, rows [][]any, tail string) error {
	for chunk := range slices.Chunk(rows, rowsPerInsert) {
		row := placeholders(len(chunk[0]))
		statement := "INSERT INTO " + into + " VALUES " + row + strings.Repeat(", "+row, len(chunk)-1) + tail
		if _, err := s.exec(ctx, statement, slices.Concat(chunk...)...); err != nil {
			return err
		}
	}
	return nil
}

// AddMissing inserts those rows whose id the table lacks. into names the table and its columns.
func (d Database) AddMissing(ctx context.Context, into string, rows [][]any) error {
	return d.pool().insert(ctx, into, rows, d.Dialect.keepFirst)
}

// placeholders returns "(?, ?, ?)" for 3. n is at least 1.
func placeholders(n int) string { return "(?" + strings.Repeat(", ?", n-1) + ")" }
