package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-sql-driver/mysql"

	"github.com/shopcache/shopcache/internal/cli/mysqlflag"
)

var errNoTable = errors.New("the table does not exist, or the user lacks SELECT on it")

// database is the server as plain SQL shows it.
type database struct {
	*sql.DB
	cfg *mysql.Config
}

func openDatabase(cfg *mysql.Config) (*database, error) {
	cfg = cfg.Clone()
	cfg.DBName = "" // queries name theirs, which may be dropped and come back
	cfg.Logger = &mysql.NopLogger{}
	// A rebuild must see the latest commits, and spell keys in UTF-8. The DSN's own
	// variables are dropped: they could undo that, and the server's errors quote them.
	cfg.Params = map[string]string{"autocommit": "1"}
	if err := cfg.Apply(mysql.Charset("utf8mb4", "")); err != nil {
		return nil, fmt.Errorf("-mysql: %w", err)
	}
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, fmt.Errorf("-mysql: %w", err)
	}
	return &database{sql.OpenDB(connector), cfg}, nil
}

// serverState is what must be known before the log is read.
type serverState struct {
	flavor        string
	end           position
	only, ignored string // databases, separated by commas
}

// neededSettings make the log show each changed row, with its columns' names.
var neededSettings = [][2]string{{"log_bin", "ON"}, {"binlog_format", "ROW"}, {"binlog_row_image", "FULL"}, {"binlog_row_metadata", "FULL"}}

// state checks the server's settings, and finds the end of its log.
func (d *database) state(ctx context.Context) (serverState, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	settings, err := d.settings(ctx)
	if err != nil {
		return serverState{}, fmt.Errorf("cannot use the database at %s: %w", d.cfg.Addr, mysqlflag.Redact(d.cfg.Passwd, err))
	}
	var wrong []error
	for _, needed := range neededSettings {
		switch value, known := settings[needed[0]]; {
		case !known:
			wrong = append(wrong, fmt.Errorf("the server has no %s, which came with MariaDB 10.5 and MySQL 8.0", needed[0]))
		case value != needed[1]:
			wrong = append(wrong, fmt.Errorf("the server's %s is %s and must be %s", needed[0], value, needed[1]))
		}
	}
	if wrong != nil {
		return serverState{}, setupError{errors.Join(wrong...)}
	}

	s := serverState{flavor: gomysql.MariaDBFlavor}
	query, columns := "SHOW MASTER STATUS", []any{&s.end.File, &s.end.Offset, &s.only, &s.ignored}
	if version := settings["version"]; !strings.Contains(version, "MariaDB") {
		s.flavor, columns = gomysql.MySQLFlavor, append(columns, new(string))
		if !strings.HasPrefix(version, "8.0.") && !strings.HasPrefix(version, "8.1.") {
			query = "SHOW BINARY LOG STATUS"
		}
	}
	if err := d.QueryRowContext(ctx, query).Scan(columns...); err != nil {
		return s, needing("REPLICATION CLIENT", fmt.Errorf("find the end of the log: %w", err))
	}
	return s, nil
}

func (d *database) settings(ctx context.Context) (map[string]string, error) {
	rows, err := d.QueryContext(ctx, `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'log_bin') OR Variable_name LIKE 'binlog%'`)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	settings := map[string]string{}
	for rows.Next() {
		var name, value sql.NullString
		if err := rows.Scan(&name, &value); err != nil {
			return nil, err
		}
		settings[name.String] = value.String
	}
	return settings, rows.Err()
}

// logs checks that the server does not leave a database out of its log.
func (s serverState) logs(schema string) error {
	switch {
	case s.only != "" && !slices.Contains(strings.Split(s.only, ","), schema):
		return setupError{fmt.Errorf("the server's binlog_do_db leaves %s out of the log", schema)}
	case s.only == "" && slices.Contains(strings.Split(s.ignored, ","), schema):
		return setupError{fmt.Errorf("the server's binlog_ignore_db leaves %s out of the log", schema)}
	}
	return nil
}

// filteredBy names the setting that leaves some databases out of the log, or returns "".
// The server applies it to a statement's default database, and not to the tables it names.
func (s serverState) filteredBy() string {
	switch {
	case s.only != "":
		return "binlog_do_db"
	case s.ignored != "":
		return "binlog_ignore_db"
	}
	return ""
}

// checkTable checks that the log will spell the table's keys as a Loader does.
func (d *database) checkTable(ctx context.Context, m mapping) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var kind, dataType, charset string
	err := d.QueryRowContext(ctx, `SELECT table_type FROM information_schema.tables WHERE table_schema = ? AND table_name = ?`,
		m.schema, m.table).Scan(&kind)
	if errors.Is(err, sql.ErrNoRows) {
		err = errNoTable
	}
	if err != nil {
		return fmt.Errorf("-table %s: %w", m, err)
	}
	if kind == "VIEW" {
		return setupError{fmt.Errorf("-table %s is a view; follow the tables under it", m)}
	}
	// Unlike information_schema, this tells a missing column from a table dropped just now.
	err = d.QueryRowContext(ctx, selectKeys(m)+" LIMIT 0").Scan()
	switch {
	case errorNumber(err) == gomysql.ER_BAD_FIELD_ERROR:
		return setupError{fmt.Errorf("-key: %s has no column %s", m, m.column)}
	case !errors.Is(err, sql.ErrNoRows):
		return readingError(m, err)
	}
	err = d.QueryRowContext(ctx, `SELECT data_type, COALESCE(character_set_name, '') FROM information_schema.columns
		WHERE table_schema = ? AND table_name = ? AND column_name = ?`, m.schema, m.table, m.column).Scan(&dataType, &charset)
	switch {
	case err != nil:
		return readingError(m, err)
	case !slices.Contains([]string{"tinyint", "smallint", "mediumint", "int", "bigint", "char", "varchar", "varbinary"}, dataType):
		return setupError{fmt.Errorf("-key: %s.%s has the type %s; it must be an integer, CHAR, VARCHAR or VARBINARY", m, m.column, dataType)}
	case !slices.Contains([]string{"", "ascii", "latin1", "utf8", "utf8mb3", "utf8mb4"}, charset):
		return setupError{fmt.Errorf("-key: %s.%s has the character set %s; it must be utf8mb4, utf8mb3, latin1 or ascii", m, m.column, charset)}
	}
	return nil
}

// cascades reports whether a foreign key changes the table's rows. MariaDB shows that
// only to a user with more than SELECT on the table.
func (d *database) cascades(ctx context.Context, m mapping) (found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = d.QueryRowContext(ctx, `SELECT COUNT(*) > 0 FROM information_schema.referential_constraints
		WHERE constraint_schema = ? AND table_name = ?
		AND (delete_rule IN ('CASCADE', 'SET NULL') OR update_rule IN ('CASCADE', 'SET NULL'))`, m.schema, m.table).Scan(&found)
	return found, err
}

// keys reads all of a table's keys, for a rebuild of its filter.
func (d *database) keys(ctx context.Context, m mapping) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		rows, err := d.QueryContext(ctx, selectKeys(m))
		if err != nil {
			yield("", readingError(m, err))
			return
		}
		defer func() { _ = rows.Close() }()
		for rows.Next() {
			var key string
			if err := rows.Scan(&key); !yield(key, err) {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield("", readingError(m, err))
		}
	}
}

func selectKeys(m mapping) string {
	quote := func(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
	return fmt.Sprintf("SELECT %[1]s FROM %[2]s.%[3]s WHERE %[1]s IS NOT NULL", quote(m.column), quote(m.schema), quote(m.table))
}

func readingError(m mapping, err error) error {
	if number := errorNumber(err); number == gomysql.ER_NO_SUCH_TABLE || number == gomysql.ER_BAD_DB_ERROR {
		err = errNoTable
	}
	return needing("SELECT", fmt.Errorf("read %s.%s: %w", m, m.column, err))
}

// needing names the privilege if err is the server's refusal.
func needing(privilege string, err error) error {
	switch errorNumber(err) {
	case gomysql.ER_ACCESS_DENIED_ERROR, gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR,
		gomysql.ER_TABLEACCESS_DENIED_ERROR, gomysql.ER_COLUMNACCESS_DENIED_ERROR:
		return setupError{fmt.Errorf("the user needs the %s privilege: %w", privilege, err)}
	}
	return err
}

// errorNumber returns the server's number for an error from either driver, or 0.
func errorNumber(err error) uint16 {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return e.Number
	}
	if e, ok := errors.AsType[*gomysql.MyError](err); ok {
		return e.Code
	}
	return 0
}
