package bakery

import (
	"context"
	"database/sql"
	"slices"
	"strings"
)

// rowsPerInsert keeps a statement within the databases' limits on parameters and size.
const rowsPerInsert = 200

// querier is what *sql.DB and *sql.Tx have in common.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// eachRow runs a query and calls scan for each row.
func eachRow(ctx context.Context, db querier, query string, args []any, scan func(*sql.Rows) error) error {
	rows, err := db.QueryContext(ctx, query, args...)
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
func insert(ctx context.Context, db querier, into string, rows [][]any, tail string) error {
	for chunk := range slices.Chunk(rows, rowsPerInsert) {
		row := placeholders(len(chunk[0]))
		statement := "INSERT INTO " + into + " VALUES " + row + strings.Repeat(", "+row, len(chunk)-1) + tail
		if _, err := db.ExecContext(ctx, statement, slices.Concat(chunk...)...); err != nil {
			return err
		}
	}
	return nil
}

// placeholders returns "(?, ?, ?)" for 3. n is at least 1.
func placeholders(n int) string { return "(?" + strings.Repeat(", ?", n-1) + ")" }
