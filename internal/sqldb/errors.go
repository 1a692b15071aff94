package sqldb

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/internal/errs"
)

// A symptom is how each kind of database reports one cause.
type symptom struct {
	postgres []string // SQLSTATEs, or their classes
	mysql    []string // error numbers
	sqlite   []string // parts of the message, which is the same with every driver
}

var (
	conflict = symptom{
		[]string{"40001", "40P01"},
		[]string{"1213", "1020"},
		[]string{"database is locked", "database table is locked"},
	}
	locked    = symptom{postgres: []string{"55P03"}, mysql: []string{"1205", "3572"}}
	duplicate = symptom{[]string{"23505"}, []string{"1062"}, []string{"UNIQUE constraint failed"}}
	noTable   = symptom{[]string{"42P01"}, []string{"1146"}, []string{"no such table"}}
	noColumn  = symptom{[]string{"42703"}, []string{"1054"}, []string{"no such column", "has no column named"}}
	denied    = symptom{
		[]string{"42501", "25006", "28", "3D000", "3F000"},
		[]string{"1044", "1045", "1046", "1049", "1142", "1143", "1227", "1290", "1792"},
		[]string{"readonly database"},
	}
	refused = symptom{
		[]string{"22", "23", "P0001"},
		[]string{"1048", "1062", "1264", "1265", "1292", "1364", "1365", "1366", "1406", "1451", "1452", "1644", "1690", "3140", "3819", "4025"},
		[]string{"constraint failed", "datatype mismatch", "string or blob too big"},
	}
)

// mysqlNumber reads the number of an error of go-sql-driver/mysql, which has no method for it.
var mysqlNumber = regexp.MustCompile(`(?:^|: )Error (\d{4})(?: \(\w{5}\))?: `)

type sqlStateError interface {
	error
	SQLState() string
}

func (s symptom) matches(err error) bool {
	if err == nil {
		return false
	}
	if e, ok := errors.AsType[sqlStateError](err); ok {
		return slices.ContainsFunc(s.postgres, func(state string) bool { return strings.HasPrefix(e.SQLState(), state) })
	}
	text := err.Error()
	if found := mysqlNumber.FindStringSubmatch(text); found != nil {
		return slices.Contains(s.mysql, found[1])
	}
	return slices.ContainsFunc(s.sqlite, func(part string) bool { return strings.Contains(text, part) })
}

// Conflict reports a deadlock, a serialization failure or a busy SQLite. The
// transaction did not commit, and may work if it is run again.
func Conflict(err error) bool { return conflict.matches(err) }

// Locked reports that a statement gave up on a row that another transaction has, or would not wait for it.
func Locked(err error) bool { return locked.matches(err) }

// Duplicate reports that a unique key refused a row.
func Duplicate(err error) bool { return duplicate.matches(err) }

// NoTable reports that a statement named a table that does not exist.
func NoTable(err error) bool { return noTable.matches(err) }

// Refused reports that the database rejects a row for its values, as it will every
// time. A lost connection, a deadlock or a full disk is not that.
func Refused(err error) bool { return refused.matches(err) }

// Label gives an error of Open, Prepare, Check, Has or DDL a package's own ErrInvalid or ErrUnavailable.
func Label(err, invalid, unavailable error) error {
	if errors.Is(err, errs.ErrInvalid) {
		return errs.Relabel(err, invalid)
	}
	return errs.Relabel(err, unavailable)
}

// classify says whether an error of Open needs a person or only patience.
func classify(ctx context.Context, err error) error {
	switch {
	case err == nil, errors.Is(err, errs.ErrInvalid):
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case denied.matches(err):
		return errs.Wrapf(errs.ErrInvalid, "the database user lacks a right: %w", err)
	case NoTable(err), noColumn.matches(err):
		return errs.Wrapf(errs.ErrInvalid, "a table is not as the package's DDL makes it: %w", err)
	default:
		return errs.Wrap(errs.ErrUnavailable, err)
	}
}
