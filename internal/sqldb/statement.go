package sqldb

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"
)

// maxArguments is the most arguments in one statement. SQLite allows 32,766, but
// binds each in a time that grows with their number.
const maxArguments = 2000

// Execer is a pool, a connection, a *sql.Tx or a shopcache.Tx.
type Execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Querier is a pool, a connection or a *sql.Tx.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Exec runs a statement.
func (k Kind) Exec(ctx context.Context, on Execer, query string, args ...any) (sql.Result, error) {
	return on.ExecContext(ctx, k.placeholders(query), k.arguments(args)...)
}

// Each runs a query and calls scan for each row. scan must run no statement, since
// the rows may hold the only connection.
func (k Kind) Each(ctx context.Context, on Querier, query string, args []any, scan func(*sql.Rows) error) error {
	rows, err := on.QueryContext(ctx, k.placeholders(query), k.arguments(args)...)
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

// Row scans the one row of a query into dest. It leaves dest alone if there is none.
func (k Kind) Row(ctx context.Context, on Querier, query string, args []any, dest ...any) (found bool, err error) {
	err = k.Each(ctx, on, query, args, func(row *sql.Rows) error {
		found = true
		return row.Scan(dest...)
	})
	return found, err
}

// Insert adds rows, in as many statements as they need. A row has a value for each
// column. onConflict is empty, or one of the clauses in upsert.go.
// With such a clause, PostgreSQL refuses two rows with one key in a call.
func (k Kind) Insert(ctx context.Context, on Execer, t Table, rows [][]any, onConflict string) error {
	columns := t.columnNames()
	start := "INSERT INTO " + t.Name + " (" + strings.Join(columns, ", ") + ") VALUES "
	for part := range slices.Chunk(rows, maxArguments/len(columns)) {
		query := start + repeat(List(len(columns)), len(part)) + onConflict
		if _, err := k.Exec(ctx, on, query, slices.Concat(part...)...); err != nil {
			return err
		}
	}
	return nil
}

// List returns "(?, ?, ?)" with n marks. n is at least 1.
func List(n int) string { return "(" + repeat("?", n) + ")" }

func repeat(item string, n int) string { return item + strings.Repeat(", "+item, n-1) }

// ForUpdate ends a SELECT that locks its rows. In SQLite it is empty: a transaction
// there locks the whole database with its first write.
func (k Kind) ForUpdate() string { return k.pick(" FOR UPDATE", " FOR UPDATE", "") }

// NowMillis is an expression for the database's clock, in Unix milliseconds.
func (k Kind) NowMillis() string {
	return k.pick(
		"CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
		"(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)",
		"CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)")
}

// placeholders numbers the marks for PostgreSQL. No statement holds a ? as text.
func (k Kind) placeholders(query string) string {
	if k != PostgreSQL {
		return query
	}
	var numbered strings.Builder
	n := 0
	for part := range strings.SplitSeq(query, "?") {
		if n > 0 {
			numbered.WriteByte('$')
			numbered.WriteString(strconv.Itoa(n))
		}
		numbered.WriteString(part)
		n++
	}
	return numbered.String()
}

// arguments gives each value the type of its column. Drivers send a nil []byte as NULL.
func (k Kind) arguments(args []any) []any {
	args = slices.Clone(args)
	for i, arg := range args {
		switch value := arg.(type) {
		case string:
			if k != SQLite {
				args[i] = []byte(value)
			}
		case []byte:
			if value == nil {
				args[i] = []byte{}
			}
		}
	}
	return args
}
