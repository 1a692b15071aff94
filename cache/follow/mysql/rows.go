package mysql

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"golang.org/x/text/encoding/charmap"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
	"github.com/shopcache/shopcache/cache/follow/internal/row"
)

const binaryCollation = 63

var (
	// The log holds text in its column's character set, and Loaders get UTF-8.
	latin1Collations = []uint64{5, 8, 15, 31, 47, 48, 49, 94, 1032, 1071}
	// go-mysql misreads a table with one of MariaDB's COMPRESSED columns.
	compressedTypes = []byte{140, 141}
)

func tableOf(e *replication.RowsEvent) name {
	return name{string(e.Table.Schema), string(e.Table.Table)}
}

// decodeRows leaves an event without rows if nothing needs them, or if
// they cannot be decoded. It runs on the syncer's goroutine.
func (r *reader) decodeRows(e *replication.RowsEvent, data []byte) error {
	start, err := e.DecodeHeader(data)
	if err != nil || !r.needsRows(tableOf(e)) {
		return err
	}
	if slices.ContainsFunc(e.Table.ColumnType, func(kind byte) bool { return slices.Contains(compressedTypes, kind) }) ||
		e.DecodeData(start, data) != nil {
		e.Rows = nil
	}
	return nil
}

func (r *reader) needsRows(n name) bool {
	return slices.ContainsFunc(r.tables, func(t *engine.Table) bool {
		return nameOf(t).is(n) || slices.ContainsFunc(r.reaches.of(t).cascades, func(c cascade) bool { return c.onUpdate && c.parent.is(n) })
	})
}

func (r *reader) readRows(e *replication.RowsEvent) {
	changed := tableOf(e)
	for _, t := range r.tables {
		if nameOf(t).is(changed) {
			if err := eachRow(e, t.Columns, func(before, after []row.Value) { r.found.AddRow(t, before, after) }); err != nil {
				r.found.AddWhole(err, t)
			}
		}
		for _, c := range r.reaches.of(t).cascades {
			if c.parent.is(changed) && c.setOffBy(e) {
				r.found.AddWhole(c.cause(), t)
			}
		}
		if len(r.reaches.of(t).hidden) > 0 && e.Type() == replication.EnumRowsEventTypeDelete && r.opened(nameOf(t), changed) {
			r.found.AddWhole(errHiddenCascade, t)
		}
	}
	if e.Flags&replication.RowsEventStmtEndFlag != 0 {
		r.mapped = r.mapped[:0]
	}
}

// opened reports whether the statement has opened a table for writing, other than as the one whose rows are
// logged. That is the only trace that MariaDB leaves of a cascade, and a trigger leaves it too.
func (r *reader) opened(table, logged name) bool {
	times := 0
	for _, n := range r.mapped {
		if n.is(table) {
			times++
		}
	}
	return times > 1 || times == 1 && !table.is(logged)
}

// setOffBy reports whether the parent's rows may have made the cascade run.
func (c cascade) setOffBy(e *replication.RowsEvent) (setOff bool) {
	switch {
	case e.Type() == replication.EnumRowsEventTypeDelete:
		return c.onDelete
	case e.ColumnBitmap2 == nil || !c.onUpdate: // an insert has only one image
		return false
	}
	err := eachRow(e, []string{c.column}, func(before, after []row.Value) { setOff = setOff || before[0] != after[0] })
	return setOff || err != nil
}

// eachRow gives the columns of each row before and after its change. It goes
// by the names in the event, so it holds for events from before an ALTER.
func eachRow(e *replication.RowsEvent, names []string, yield func(before, after []row.Value)) error {
	switch {
	case e.Rows == nil:
		return errors.New("its rows cannot be decoded, as with a COMPRESSED column")
	case len(e.Table.ColumnName) == 0:
		return errors.New("rows were logged while binlog_row_metadata was not FULL")
	}
	columns := columnsOf(e.Table, names)
	// image takes what the log leaves out from unchanged, if there is that.
	image := func(i int, unchanged []row.Value) []row.Value {
		values := make([]row.Value, len(columns))
		for j, c := range columns {
			switch {
			case c.index < 0:
				values[j].Missing = "rows were logged without it"
			case !slices.Contains(e.SkippedColumns[i], c.index):
				values[j] = c.value(e.Rows[i][c.index])
			case unchanged != nil:
				values[j] = unchanged[j]
			default:
				values[j].Missing = "a session wrote with a binlog_row_image other than FULL"
			}
		}
		return values
	}
	for i := 0; i < len(e.Rows); i++ {
		switch first := image(i, nil); {
		case e.ColumnBitmap2 != nil:
			i++
			yield(first, image(i, first))
		case e.Type() == replication.EnumRowsEventTypeDelete:
			yield(first, nil)
		default:
			yield(nil, first)
		}
	}
	return nil
}

// column says how to read one column of an event's rows.
type column struct {
	index  int // or -1
	latin1 bool
	width  int      // of BINARY, whose trailing zeros the log leaves out
	enum   []string // the names of its values
}

func columnsOf(table *replication.TableMapEvent, names []string) []column {
	logged, collations := table.ColumnNameString(), table.CollationMap()
	columns := make([]column, len(names))
	for j, wanted := range names {
		i := slices.IndexFunc(logged, func(name string) bool { return strings.EqualFold(name, wanted) })
		c, collation := column{index: i}, collations[i]
		switch {
		case i < 0:
		case table.IsEnumColumn(i):
			c.enum, collation = append([]string{""}, table.EnumStrValueMap()[i]...), table.EnumSetCollationMap()[i]
		case table.ColumnType[i] == gomysql.MYSQL_TYPE_STRING && collation == binaryCollation:
			c.width = int(table.ColumnMeta[i] & 0xff)
		}
		c.latin1 = slices.Contains(latin1Collations, collation)
		columns[j] = c
	}
	return columns
}

func (c column) value(decoded any) row.Value {
	var text string
	switch v := decoded.(type) {
	case nil:
		return row.Value{Null: true}
	case int64:
		text = strconv.FormatInt(v, 10)
		if v >= 0 && v < int64(len(c.enum)) {
			text = c.enum[v]
		}
	case int, int8, int16, int32, uint8, uint16, uint32, uint64, float32, float64:
		text = fmt.Sprint(v)
	case string:
		text = strings.Clone(v) // which would keep the whole event in memory
	case []byte:
		text = string(v)
	default:
		return row.Value{Missing: "the log has it in a form that cannot be read, such as a partial update of JSON"}
	}
	if c.latin1 {
		text = fromLatin1(text)
	}
	return row.Value{Text: text + strings.Repeat("\x00", max(c.width-len(text), 0))}
}

// fromLatin1 decodes the server's latin1: Windows-1252, with its gaps kept as they are.
func fromLatin1(text string) string {
	var decoded strings.Builder
	for _, b := range []byte(text) {
		r := charmap.Windows1252.DecodeByte(b)
		if r == '\ufffd' {
			r = rune(b)
		}
		decoded.WriteRune(r)
	}
	return decoded.String()
}
