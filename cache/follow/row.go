package follow

import (
	"strconv"
	"time"

	"github.com/shopcache/shopcache/cache/follow/internal/row"
)

// Change is what happened to one row. An insert has no Old, and a delete has no New.
type Change struct{ Old, New Row }

// Rows returns those of Old and New that exist. Most mappers treat them alike, since a row that
// moves to another key or group makes both the old and the new one wrong.
func (c Change) Rows() []Row {
	switch {
	case !c.Old.Exists():
		return []Row{c.New}
	case !c.New.Exists():
		return []Row{c.Old}
	}
	return []Row{c.Old, c.New}
}

// Row has the values of a Table's Columns. NULL reads as the zero value, and so does every column
// of a Row that does not exist.
//
// Its methods panic for a column that is not among the Columns, a value of another type, or one that
// the database did not send. The follower then clears the table's caches, and logs the column's name.
type Row row.Row

// Exists is false for the Old of an insert and the New of a delete.
func (r Row) Exists() bool { return row.Row(r).Exists() }

// IsNull reports whether the column is NULL.
func (r Row) IsNull(column string) bool { return row.Row(r).Get(column).Null }

// Text returns any column as text: numbers in decimal, enums by their names, CHAR with no
// padding, and binary columns as their bytes.
func (r Row) Text(column string) string { return row.Row(r).Get(column).Text }

// Int returns an integer column.
func (r Row) Int(column string) int64 {
	return parse(r, column, "an int64", func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) })
}

// Uint returns an integer column that is not negative, such as MySQL's BIGINT UNSIGNED.
func (r Row) Uint(column string) uint64 {
	return parse(r, column, "a uint64", func(text string) (uint64, error) { return strconv.ParseUint(text, 10, 64) })
}

// Float returns any numeric column. Text has a decimal's exact digits.
func (r Row) Float(column string) float64 {
	return parse(r, column, "a number", func(text string) (float64, error) { return strconv.ParseFloat(text, 64) })
}

// Bool returns a boolean column, or one that holds 0 or 1.
func (r Row) Bool(column string) bool { return parse(r, column, "a boolean", strconv.ParseBool) }

// Time returns a date or a timestamp in UTC. A column that has no time zone is taken to be in UTC.
func (r Row) Time(column string) time.Time { return parse(r, column, "a time", parseTime) }

func parseTime(text string) (t time.Time, err error) {
	for _, layout := range []string{time.DateTime, time.DateTime + "-07", time.DateOnly} {
		if t, err = time.Parse(layout, text); err == nil {
			break
		}
	}
	return t.UTC(), err
}

// parse leaves out the parser's error, which quotes the value.
func parse[T any](r Row, column, kind string, parser func(string) (T, error)) (parsed T) {
	value := row.Row(r).Get(column)
	if value.Null {
		return parsed
	}
	parsed, err := parser(value.Text)
	if err != nil {
		panic(row.Unreadable("the column " + column + " does not hold " + kind))
	}
	return parsed
}
