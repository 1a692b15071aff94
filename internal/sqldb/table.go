package sqldb

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/internal/errs"
)

// A Table describes a table for all kinds. No column holds NULL.
type Table struct {
	Name    string
	Columns []Column
	Key     []string // the primary key
	Indexes []Index
	Checks  []Check
}

// An Index is not unique. Its full name starts with the table's.
type Index struct {
	Name    string
	Columns []string
}

// A Check is a condition that every row meets. The error for a row that does not holds the Name.
type Check struct{ Name, Condition string }

// A Column is made by Name, Blob or Int.
type Column struct {
	name                    string
	postgres, mysql, sqlite string
}

// Name is a column of up to size arbitrary bytes, which are compared exactly. A person
// can write WHERE sku = 'cake' in every kind. That is why it is TEXT in SQLite, which
// stores any bytes there, and takes no BLOB for equal to a text.
//
// Check the length first: only MySQL minds the size, and it may cut a longer value short.
// The columns of one key can have 3,072 bytes in MySQL, and about 2,700 in PostgreSQL.
func Name(name string, size int) Column {
	return Column{name: name, postgres: "BYTEA", mysql: fmt.Sprintf("VARBINARY(%d)", size), sqlite: "TEXT"}
}

// Blob is a column of bytes that is in no key.
func Blob(name string) Column {
	return Column{name: name, postgres: "BYTEA", mysql: "LONGBLOB", sqlite: "BLOB"}
}

// Int is a column of int64.
func Int(name string) Column {
	return Column{name: name, postgres: "BIGINT", mysql: "BIGINT", sqlite: "BIGINT"}
}

// identifier needs no quotes, and is short enough for PostgreSQL.
var identifier = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,62}$`)

// CheckIdentifier refuses a name that is not safe to write into a statement.
func CheckIdentifier(name string) error {
	if !identifier.MatchString(name) {
		return errs.Wrapf(errs.ErrInvalid, "the SQL name %.80q must be 1 to 63 of a-z, 0-9 and _, and not start with a digit", name)
	}
	return nil
}

func (t Table) check() error {
	names := slices.Concat([]string{t.Name}, t.Key, t.columnNames())
	for _, index := range t.Indexes {
		names = append(names, t.indexName(index))
		names = append(names, index.Columns...)
	}
	for _, check := range t.Checks {
		names = append(names, check.Name)
	}
	for _, name := range names {
		if err := CheckIdentifier(name); err != nil {
			return err
		}
	}
	return nil
}

func (t Table) indexName(index Index) string { return t.Name + "_" + index.Name }

func (t Table) columnNames() []string {
	var names []string
	for _, column := range t.Columns {
		names = append(names, column.name)
	}
	return names
}

// create returns statements that make the table, and do nothing if it exists.
func (t Table) create(k Kind) []string {
	var lines, indexes []string
	for _, c := range t.Columns {
		lines = append(lines, c.name+" "+k.pick(c.postgres, c.mysql, c.sqlite)+" NOT NULL")
	}
	lines = append(lines, "PRIMARY KEY ("+strings.Join(t.Key, ", ")+")")
	for _, check := range t.Checks {
		lines = append(lines, "CONSTRAINT "+check.Name+" CHECK ("+check.Condition+")")
	}
	for _, index := range t.Indexes {
		name, columns := t.indexName(index), strings.Join(index.Columns, ", ")
		if k == MySQL { // it has no CREATE INDEX IF NOT EXISTS
			lines = append(lines, fmt.Sprintf("INDEX %s (%s)", name, columns))
		} else {
			indexes = append(indexes, fmt.Sprintf("CREATE INDEX IF NOT EXISTS %s ON %s (%s)", name, t.Name, columns))
		}
	}
	engine := k.pick("", " ENGINE = InnoDB", "") // the server's default may have no transactions
	table := fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (\n  %s\n)%s", t.Name, strings.Join(lines, ",\n  "), engine)
	return append([]string{table}, indexes...)
}

// probes returns statements that change nothing, and fail unless the user may read and write the table.
func (t Table) probes() []string {
	names := t.columnNames()
	columns := strings.Join(names, ", ")
	return []string{
		fmt.Sprintf("EXPLAIN INSERT INTO %[1]s (%[2]s) SELECT %[2]s FROM %[1]s WHERE 1 = 0", t.Name, columns),
		fmt.Sprintf("EXPLAIN UPDATE %[1]s SET %[2]s = %[2]s WHERE 1 = 0", t.Name, names[0]),
		fmt.Sprintf("EXPLAIN DELETE FROM %s WHERE 1 = 0", t.Name),
	}
}
