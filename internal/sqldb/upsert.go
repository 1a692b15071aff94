package sqldb

import (
	"fmt"
	"slices"
	"strings"
)

// Upsert ends an INSERT. If a row with the same key exists, it gets the assignments
// instead. In them, [Table.Stored] is its value and [Kind.Proposed] the INSERT's. MySQL
// assigns from left to right, so a column that others read must come last.
func (k Kind) Upsert(t Table, assignments ...string) string {
	set := strings.Join(assignments, ", ")
	if k == MySQL {
		return " ON DUPLICATE KEY UPDATE " + set
	}
	return " ON CONFLICT (" + strings.Join(t.Key, ", ") + ") DO UPDATE SET " + set
}

// Proposed is, in an Upsert, the value that the INSERT has for a column.
func (k Kind) Proposed(column string) string {
	if k == MySQL {
		return "VALUES(" + column + ")"
	}
	return "excluded." + column
}

// Stored is, in an Upsert, the value that the existing row has in a column.
func (t Table) Stored(column string) string { return t.Name + "." + column }

// KeepExisting ends an INSERT that leaves an existing row alone. The count of affected
// rows does not tell which happened, since it depends on a setting of MySQL's driver.
func (k Kind) KeepExisting(t Table) string {
	if k == MySQL {
		return k.Upsert(t, t.Stored(t.Key[0])+" = "+t.Stored(t.Key[0]))
	}
	return " ON CONFLICT DO NOTHING"
}

// KeepHigher ends an INSERT that replaces an existing row, unless that is higher in the column.
func (k Kind) KeepHigher(t Table, column string) string {
	others := slices.DeleteFunc(t.columnNames(), func(c string) bool { return c == column || slices.Contains(t.Key, c) })
	replaces := k.Proposed(column) + " >= " + t.Stored(column)
	var assignments []string
	for _, c := range append(others, column) {
		value := k.Proposed(c)
		if k == MySQL {
			value = fmt.Sprintf("IF(%s, %s, %s)", replaces, value, t.Stored(c))
		}
		assignments = append(assignments, c+" = "+value)
	}
	if k == MySQL {
		return k.Upsert(t, assignments...)
	}
	return k.Upsert(t, assignments...) + " WHERE " + replaces
}
