package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/cache/follow/internal/engine"
	"github.com/shopcache/shopcache/internal/errs"
)

var (
	// keyTypes are those that the log spells as a Loader does.
	keyTypes = []string{"tinyint", "smallint", "mediumint", "int", "bigint", "char", "varchar", "varbinary"}
	// otherTypes may be read by a Map.
	otherTypes = []string{
		"decimal", "float", "double", "bit", "year", "date", "time", "datetime", "timestamp", "enum", "json", "binary",
		"tinytext", "text", "mediumtext", "longtext", "tinyblob", "blob", "mediumblob", "longblob",
	}
	charsets = []string{"", "ascii", "latin1", "utf8", "utf8mb3", "utf8mb4"}
)

func (d *database) Check(ctx context.Context, tables []*engine.Table, logger *slog.Logger) error {
	for _, t := range tables {
		if t.Schema = cmp.Or(t.Schema, d.schema); t.Schema == "" {
			return errs.Wrapf(follow.ErrInvalid, "the table %s: name its database, in the address or as database.table", t.Name)
		}
	}
	if err := d.findUser(ctx); err != nil {
		return d.unusable(err)
	}
	server, err := d.state(ctx)
	if err != nil {
		return err
	}
	if err := server.logs(tables); err != nil {
		return err
	}
	for _, t := range tables {
		if err := d.Recheck(ctx, t); err != nil {
			return err
		}
		d.warnOfCascades(t, logger)
	}
	if setting := server.filteredBy(); setting != "" {
		logger.Warn("the log does not show TRUNCATE or ALTER from a session whose default database it leaves out", "setting", setting)
	}
	if server.semiSync > 0 && !server.gtids {
		logger.Warn("without gtid_mode = ON, the server does not say when a semi-synchronous commit shows; keys are invalidated again after its timeout",
			"after", server.semiSync)
	}
	return d.probe(ctx, server)
}

func (d *database) findUser(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, engine.QueryTimeout)
	defer cancel()
	var account string
	if err := d.QueryRowContext(ctx, "SELECT CURRENT_USER()").Scan(&account); err != nil {
		return err
	}
	at := max(strings.LastIndex(account, "@"), 0)
	d.user = quote(account[:at]) + "@" + quote(strings.TrimPrefix(account[at:], "@"))
	return nil
}

// Recheck checks that the log will carry the table's columns, and learns what cascades into it.
func (d *database) Recheck(ctx context.Context, t *engine.Table) error {
	ctx, cancel := context.WithTimeout(ctx, engine.QueryTimeout)
	defer cancel()
	if err := d.loadReach(ctx, t); err != nil {
		return err
	}
	var kind string
	err := d.QueryRowContext(ctx, `SELECT table_type FROM information_schema.tables WHERE table_schema = ? AND table_name = ?`,
		t.Schema, t.Name).Scan(&kind)
	if err != nil {
		return d.readingError(t, err)
	}
	if kind == "VIEW" {
		return engine.Setupf("%s is a view; follow the tables under it", t)
	}
	for _, column := range t.Columns {
		if err := d.checkColumn(ctx, t, column); err != nil {
			return err
		}
	}
	return nil
}

func (d *database) checkColumn(ctx context.Context, t *engine.Table, column string) error {
	// Unlike information_schema, this tells a missing column from a table dropped just now.
	err := d.QueryRowContext(ctx, fmt.Sprintf("SELECT %s FROM %s LIMIT 0", quote(column), nameOf(t).quoted())).Scan()
	switch {
	case errorNumber(err) == gomysql.ER_BAD_FIELD_ERROR:
		return engine.Setupf("%s has no column %s", t, column)
	case !errors.Is(err, sql.ErrNoRows):
		return d.readingError(t, err)
	}
	var dataType, charset string
	err = d.QueryRowContext(ctx, `SELECT data_type, COALESCE(character_set_name, '') FROM information_schema.columns
		WHERE table_schema = ? AND table_name = ? AND column_name = ?`, t.Schema, t.Name, column).Scan(&dataType, &charset)
	generated := fmt.Sprintf("Follow a generated column instead: ALTER TABLE %s ADD %s VARCHAR(255) CHARSET utf8mb4 AS (CAST(%s AS CHAR)) STORED",
		nameOf(t).quoted(), quote(column+"_text"), quote(column))
	switch {
	case err != nil:
		return d.readingError(t, err)
	case t.HasKey() && !slices.Contains(keyTypes, dataType):
		return engine.Setupf("%s.%s has the type %s; a key must be an integer, CHAR, VARCHAR or VARBINARY. %s", t, column, dataType, generated)
	case !slices.Contains(keyTypes, dataType) && !slices.Contains(otherTypes, dataType):
		return engine.Setupf("%s.%s has the type %s, which cannot be read from the log. %s", t, column, dataType, generated)
	case !slices.Contains(charsets, charset):
		return engine.Setupf("%s.%s has the character set %s; it must be utf8mb4, utf8mb3, latin1 or ascii. %s", t, column, charset, generated)
	}
	return nil
}

func (d *database) readingError(t *engine.Table, err error) error {
	right := fmt.Sprintf("SELECT (%s) ON %s", quote(t.Columns...), nameOf(t).quoted())
	if number := errorNumber(err); errors.Is(err, sql.ErrNoRows) || number == gomysql.ER_NO_SUCH_TABLE || number == gomysql.ER_BAD_DB_ERROR {
		return engine.Setupf("%s: %w, or the user lacks SELECT on it. If so, run: %s", t, engine.ErrNoTable, d.grant(right))
	}
	return d.needing(right, fmt.Errorf("read %s: %w", t, err))
}
