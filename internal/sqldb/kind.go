// Package sqldb is what the packages that keep tables share: the differences between
// PostgreSQL, MySQL and SQLite, versioned tables, and transactions that are retried.
// It imports no driver.
//
// Statements are written once, with ? for each argument. A Go string goes with a [Name]
// column, a []byte with a [Blob], and an integer with an [Int].
package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/shopcache/shopcache/internal/errs"
)

// Kind is a family of databases that speak the same SQL.
type Kind string

// The kinds, spelled as users name them.
const (
	PostgreSQL Kind = "postgres"
	MySQL      Kind = "mysql" // MariaDB too
	SQLite     Kind = "sqlite"
)

// mysqlVersion starts the version of MySQL and of MariaDB. TiDB imitates it, but locks rows differently.
var mysqlVersion = regexp.MustCompile(`^\d+\.\d+\.\d+(-|$)`)

// DB is the user's pool, and what kind of database it leads to.
type DB struct {
	Kind
	Pool *sql.DB
}

// Open asks the database which kind it is, and makes or upgrades the tables of each schema.
// It uses one connection at a time. An error matches errs.ErrInvalid if a person must
// mend its cause, and errs.ErrUnavailable if the database gave no answer.
func Open(ctx context.Context, pool *sql.DB, schemas ...Schema) (DB, error) {
	if pool == nil {
		return DB{}, errs.Wrapf(errs.ErrInvalid, "the *sql.DB is nil")
	}
	db := DB{Pool: pool}
	err := Retry(ctx, func() (err error) {
		db.Kind, err = askKind(ctx, pool)
		return err
	})
	if err != nil {
		return DB{}, classify(ctx, err)
	}
	for _, schema := range schemas {
		if err := db.Prepare(ctx, schema); err != nil {
			return DB{}, err
		}
	}
	return db, nil
}

// Prepare is the part of Open that makes or upgrades tables.
func (db DB) Prepare(ctx context.Context, schema Schema) error {
	return classify(ctx, Retry(ctx, func() error { return db.prepare(ctx, schema) }))
}

// Check fails unless a table that no Schema keeps has its columns, and the user may read and write it.
func (db DB) Check(ctx context.Context, t Table) error {
	return classify(ctx, Retry(ctx, func() error { return db.probe(ctx, db.Pool, t) }))
}

// Has reports whether a table exists and the user may read it.
func (db DB) Has(ctx context.Context, t Table) (bool, error) {
	exists := true
	err := Retry(ctx, func() error {
		if db.Kind == PostgreSQL { // which would log the reading of a missing table as an error
			_, err := db.Row(ctx, db.Pool, "SELECT to_regclass('"+t.Name+"') IS NOT NULL", nil, &exists)
			if err != nil || !exists {
				return err
			}
		}
		_, err := db.Row(ctx, db.Pool, "SELECT 1 FROM "+t.Name+" WHERE 1 = 0", nil)
		return err
	})
	if NoTable(err) || denied.matches(err) {
		return false, nil
	}
	return exists && err == nil, classify(ctx, err)
}

// Locate returns the table under a name that finds it from a caller's transaction too. On PostgreSQL
// that may have another search_path than the pool, and would write to another table, or to none.
func (db DB) Locate(ctx context.Context, t Table) (Table, error) {
	if db.Kind != PostgreSQL {
		return t, nil
	}
	var schema string
	_, err := db.Row(ctx, db.Pool, "SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = '"+t.Name+"'::regclass", nil, &schema)
	if !strings.Contains(schema, "?") { // which would be taken for an argument
		t.Name = schema + "." + t.Name
	}
	return t, classify(ctx, err)
}

func askKind(ctx context.Context, pool *sql.DB) (Kind, error) {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return "", fmt.Errorf("connecting to the database: %w", err)
	}
	defer func() { _ = conn.Close() }()
	ask := func(query string) (answer string, err error) {
		err = conn.QueryRowContext(ctx, query).Scan(&answer)
		return answer, err
	}

	version, err := ask("SELECT version()")
	if err != nil {
		_, notSQLite := ask("SELECT sqlite_version()")
		if notSQLite == nil {
			return SQLite, nil
		}
		// A database that is gone has failed both questions too.
		if Conflict(notSQLite) || conn.PingContext(ctx) != nil {
			return "", fmt.Errorf("asking the database for its version: %w", errors.Join(err, notSQLite))
		}
		return "", errs.Wrapf(errs.ErrInvalid, "the database is not PostgreSQL, MySQL, MariaDB or SQLite: asked for its version, it says: %w", err)
	}
	if strings.HasPrefix(version, "PostgreSQL ") {
		return PostgreSQL, nil
	}
	if mysqlVersion.MatchString(version) && !strings.Contains(version, "TiDB") {
		return MySQL, nil
	}
	return "", errs.Wrapf(errs.ErrInvalid, "the database is not PostgreSQL, MySQL, MariaDB or SQLite: its version is %.80q", version)
}

// pick returns the text for this kind.
func (k Kind) pick(postgres, mysql, sqlite string) string {
	switch k {
	case PostgreSQL:
		return postgres
	case MySQL:
		return mysql
	default:
		return sqlite
	}
}
