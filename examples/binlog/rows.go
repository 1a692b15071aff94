package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"
	"golang.org/x/text/encoding/charmap"
)

// maxKeyBytes is the longest key that a Loader takes.
const maxKeyBytes = 1024

var (
	// The log holds text in its column's character set, and Loaders get UTF-8.
	latin1Collations = []uint64{5, 8, 15, 31, 47, 48, 49, 94, 1032, 1071}
	// go-mysql misreads a table with one of MariaDB's COMPRESSED columns.
	compressedTypes = []byte{140, 141}
)

// decodeRows leaves an event without rows if its table is not followed, or if
// they cannot be decoded. It runs on the syncer's goroutine.
func (r *reader) decodeRows(e *replication.RowsEvent, data []byte) error {
	start, err := e.DecodeHeader(data)
	if err != nil || !slices.ContainsFunc(r.tables, func(t *table) bool { return t.is(string(e.Table.Schema), string(e.Table.Table)) }) {
		return err
	}
	if slices.ContainsFunc(e.Table.ColumnType, func(kind byte) bool { return slices.Contains(compressedTypes, kind) }) ||
		e.DecodeData(start, data) != nil {
		e.Rows = nil
	}
	return nil
}

func (r *reader) readRows(e *replication.RowsEvent) {
	for _, t := range r.tables {
		if !t.is(string(e.Table.Schema), string(e.Table.Table)) {
			continue
		}
		if keys, err := keysOf(e, t.column); err != nil {
			r.found.addWhole(err.Error(), t)
		} else {
			r.found.addKeys(t, keys)
		}
	}
}

// keysOf returns the key of each row, for an update both before and after. It
// goes by the names in the event, so it holds for events from before an ALTER.
func keysOf(e *replication.RowsEvent, column string) ([]string, error) {
	names := e.Table.ColumnNameString()
	index := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, column) })
	switch {
	case e.Rows == nil:
		return nil, errors.New("its rows cannot be decoded, as with a COMPRESSED column")
	case len(names) == 0:
		return nil, errors.New("rows were logged while binlog_row_metadata was not FULL")
	case index < 0:
		return nil, errors.New("rows were logged without the key column")
	}
	latin1 := slices.Contains(latin1Collations, e.Table.CollationMap()[index])
	paired := e.ColumnBitmap2 != nil

	keys := make([]string, 0, len(e.Rows))
	for i, row := range e.Rows {
		if slices.Contains(e.SkippedColumns[i], index) {
			if paired && i%2 == 1 {
				continue // the update left the key as it was
			}
			return nil, errors.New("a session wrote to it with a binlog_row_image other than FULL")
		}
		var key string
		switch value := row[index].(type) {
		case nil:
			continue
		case int8, int16, int32, int64, uint8, uint16, uint32, uint64:
			key = fmt.Sprint(value)
		case string:
			key = strings.Clone(value) // which would keep the whole event in memory
			if latin1 {
				key = fromLatin1(value)
			}
		default:
			return nil, errors.New("rows were logged with a key that is no integer or string")
		}
		if len(key) <= maxKeyBytes {
			keys = append(keys, key)
		}
	}
	return slices.Compact(keys), nil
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
