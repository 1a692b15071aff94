package ledger

import (
	"context"
	"database/sql"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/internal/verdict"
	"github.com/shopcache/shopcache/stock/ledger/internal/books"
)

var schema = sqldb.Schema{Name: "ledger", Tables: append([]sqldb.Table{verdict.Table}, books.Tables...)}

// DDL returns the statements that make the tables in an empty database, which is "postgres", "mysql"
// (MariaDB too) or "sqlite". It is for teams that run their own migrations. With
// the tables in place, [Open] needs only SELECT, INSERT, UPDATE and DELETE.
func DDL(database string) (string, error) {
	statements, err := schema.DDL(database)
	return statements, sqldb.Label(err, stock.ErrInvalid, stock.ErrUnavailable)
}

// openBooks makes or upgrades the tables.
func openBooks(ctx context.Context, pool *sql.DB, name string) (*books.Books, error) {
	if err := settings.Name("Name", name); err != nil {
		return nil, errs.Wrap(stock.ErrInvalid, err)
	}
	db, err := sqldb.Open(ctx, pool, schema)
	if err != nil {
		return nil, sqldb.Label(err, stock.ErrInvalid, stock.ErrUnavailable)
	}
	return &books.Books{DB: db, Name: name}, nil
}
