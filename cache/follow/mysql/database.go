package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	driver "github.com/go-sql-driver/mysql"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
	"github.com/shopcache/shopcache/internal/cli/mysqlflag"
)

// database implements engine.Database.
type database struct {
	*sql.DB
	cfg *driver.Config
	// schema is the DSN's database.
	schema string
	// heartbeat is how often the server shows that a quiet log is alive.
	heartbeat time.Duration
	// user is the account as GRANT spells it. Check sets it.
	user string

	mariadb atomic.Bool
	reaches reaches
	horizon horizon
}

func openDatabase(field, dsn string) (*database, error) {
	cfg, err := mysqlflag.Parse(field, dsn, driver.ParseDSN)
	if err != nil {
		return nil, err
	}
	d := &database{cfg: cfg, schema: cfg.DBName, heartbeat: time.Second}
	cfg.DBName = "" // queries name theirs, which may be dropped and come back
	cfg.Logger = &driver.NopLogger{}
	// A rebuild must see the latest commits, and spell keys in UTF-8. The DSN's own
	// variables are dropped: they could undo that, and the server's errors quote them.
	cfg.Params = map[string]string{"autocommit": "1"}
	if err := cfg.Apply(driver.Charset("utf8mb4", "")); err != nil {
		return nil, fmt.Errorf("%s: %w", field, err)
	}
	connector, err := driver.NewConnector(cfg)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", field, err)
	}
	d.DB = sql.OpenDB(connector)
	return d, nil
}

func (d *database) Address() string { return d.cfg.Addr }

func (d *database) Keys(ctx context.Context, t *engine.Table) iter.Seq2[string, error] {
	return engine.Keys(ctx, d.DB, fmt.Sprintf("SELECT %[1]s FROM %[2]s WHERE %[1]s IS NOT NULL", quote(t.Columns[0]), nameOf(t).quoted()))
}

// variables runs a SHOW statement of names and values.
func (d *database) variables(ctx context.Context, query string) (map[string]string, error) {
	rows, err := d.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	variables := map[string]string{}
	for rows.Next() {
		var name, value sql.NullString
		if err := rows.Scan(&name, &value); err != nil {
			return nil, err
		}
		variables[strings.ToLower(name.String)] = value.String
	}
	return variables, rows.Err()
}

// needing names the right, such as "SELECT ON a.b", if err is the server's refusal.
func (d *database) needing(right string, err error) error {
	switch errorNumber(err) {
	case gomysql.ER_ACCESS_DENIED_ERROR, gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR,
		gomysql.ER_TABLEACCESS_DENIED_ERROR, gomysql.ER_COLUMNACCESS_DENIED_ERROR:
		return engine.Setupf("the user lacks a privilege (%w). Run: %s", err, d.grant(right))
	}
	return err
}

func (d *database) grant(right string) string { return "GRANT " + right + " TO " + d.user }

// errorNumber returns the server's number for an error from either driver, or 0.
func errorNumber(err error) uint16 {
	if e, ok := errors.AsType[*driver.MySQLError](err); ok {
		return e.Number
	}
	if e, ok := errors.AsType[*gomysql.MyError](err); ok {
		return e.Code
	}
	return 0
}

// name is that of a table.
type name struct{ schema, table string }

func nameOf(t *engine.Table) name { return name{t.Schema, t.Name} }

// is ignores case, as some servers do. On the others that can only invalidate too much.
func (n name) is(other name) bool {
	return strings.EqualFold(n.table, other.table) && strings.EqualFold(n.schema, other.schema)
}

func (n name) String() string { return n.schema + "." + n.table }

func (n name) quoted() string { return quote(n.schema) + "." + quote(n.table) }

func quote(names ...string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = "`" + strings.ReplaceAll(name, "`", "``") + "`"
	}
	return strings.Join(quoted, ", ")
}
