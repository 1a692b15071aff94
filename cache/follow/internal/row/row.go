// Package row is the inside of follow.Row, for the packages that make one.
package row

import (
	"slices"
	"strings"
)

// Value is one column of one row.
type Value struct {
	Text string
	Null bool
	// Missing says why the stream does not have the value, and is empty if it does.
	Missing string
}

// Row is the zero Row if it does not exist.
type Row struct {
	columns []string
	values  []Value
}

// Unreadable is what Get panics with. It holds no value, and so may be logged.
type Unreadable string

func (u Unreadable) Error() string { return string(u) }

// New takes one value for each column, or nil for a row that does not exist.
func New(columns []string, values []Value) Row {
	if values == nil {
		return Row{}
	}
	return Row{columns, values}
}

// Exists reports whether the row has values.
func (r Row) Exists() bool { return r.values != nil }

// Get prefers the exact spelling of the column's name, and else ignores case as SQL does.
func (r Row) Get(column string) Value {
	if !r.Exists() {
		return Value{Null: true}
	}
	i := slices.Index(r.columns, column)
	if i < 0 {
		i = slices.IndexFunc(r.columns, func(name string) bool { return strings.EqualFold(name, column) })
	}
	switch {
	case i < 0:
		panic(Unreadable("Map read the column " + column + ", which is not among the table's Columns"))
	case r.values[i].Missing != "":
		panic(Unreadable("the column " + column + " was not sent: " + r.values[i].Missing))
	}
	return r.values[i]
}
