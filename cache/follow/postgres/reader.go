package postgres

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
	"github.com/shopcache/shopcache/cache/follow/internal/row"
)

var (
	errReshaped = errors.New("its definition, its partitions or its publication changed")
	errStranger = errors.New("rows changed in a table that the catalog does not show, which may be a partition")
	errTruncate = errors.New("TRUNCATE named it")
)

// reader turns messages into changes. It does no I/O.
type reader struct {
	tables []*engine.Table
	at     position
	found  engine.Change // since the last take

	inside    bool // a transaction
	commit    engine.Commit
	committed time.Time

	catalog *catalog
	// members has every published relation. Those that are not followed belong to no table.
	members map[uint32][]member
	// layouts has each relation's columns as they were at this place in the stream.
	layouts map[uint32][]*pglogrepl.RelationMessageColumn
}

// member is a relation that holds rows of a followed table.
type member struct {
	table *engine.Table
	types []string // of the table's Columns
}

func newReader(tables []*engine.Table, from position) *reader {
	return &reader{tables: tables, at: from, layouts: map[uint32][]*pglogrepl.RelationMessageColumn{}}
}

// learn takes a look at the catalog, and returns the tables that have another shape than at the position.
func (r *reader) learn(c *catalog) (reshaped []*engine.Table) {
	if c == r.catalog {
		return nil
	}
	r.catalog, r.members = c, map[uint32][]member{}
	for _, oid := range c.Published {
		r.members[oid] = nil
	}
	var shapes []string
	for i, t := range r.tables {
		for _, relation := range c.family(i) {
			m := member{table: t}
			for _, name := range t.Columns {
				column, _ := relation.column(name)
				m.types = append(m.types, column.Type)
			}
			r.members[relation.OID] = append(r.members[relation.OID], m)
		}
		shapes = append(shapes, c.shape(i, t))
		if !strings.Contains(r.at.Shapes, shapes[i]) {
			reshaped = append(reshaped, t)
		}
	}
	r.at.Shapes = strings.Join(shapes, " ")
	return reshaped
}

// take returns what was found since the last call.
func (r *reader) take() engine.Change {
	c := r.found
	r.found = engine.Change{}
	c.UpTo, c.Commit, c.At = r.at, r.commit, r.committed
	return c
}

// read takes in one packet of the stream, and reports whether it is time to call take.
func (r *reader) read(packet []byte) (ready bool, err error) {
	if packet[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
		// It says how far the server has looked. That moves the slot on while other tables are busy and ours are not.
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(packet[1:])
		if err != nil || r.inside || keepalive.ServerWALEnd <= r.at.LSN {
			return false, err
		}
		r.at.LSN, r.committed = keepalive.ServerWALEnd, time.Time{}
		return true, nil
	}
	data, err := pglogrepl.ParseXLogData(packet[1:])
	if err != nil {
		return false, err
	}
	message, err := pglogrepl.Parse(data.WALData)
	if err != nil {
		r.found.AddWhole(fmt.Errorf("a message of the kind %q cannot be decoded", data.WALData[0]), r.tables...)
		return true, nil
	}
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		r.inside, r.commit, r.committed = true, engine.Commit{Series: thatOne, Number: uint64(m.Xid)}, m.CommitTime
	case *pglogrepl.CommitMessage:
		r.inside, r.at.LSN = false, max(r.at.LSN, m.TransactionEndLSN)
		return true, nil
	case *pglogrepl.RelationMessage:
		r.layouts[m.RelationID] = m.Columns
	case *pglogrepl.InsertMessage:
		r.readRow(m.RelationID, nil, m.Tuple, true)
	case *pglogrepl.UpdateMessage:
		r.readRow(m.RelationID, m.OldTuple, m.NewTuple, false)
	case *pglogrepl.DeleteMessage:
		r.readRow(m.RelationID, m.OldTuple, nil, false)
	case *pglogrepl.TruncateMessage:
		for _, oid := range m.RelationIDs {
			for _, member := range r.membersOf(oid) {
				r.found.AddWhole(errTruncate, member.table)
			}
		}
	}
	return r.found.Full(), nil
}

// membersOf gives up on all tables for a relation that is newer than the catalog, or gone from it.
func (r *reader) membersOf(oid uint32) []member {
	members, known := r.members[oid]
	if !known {
		r.found.AddWhole(errStranger, r.tables...)
	}
	return members
}

func (r *reader) readRow(oid uint32, old, updated *pglogrepl.TupleData, inserted bool) {
	for _, m := range r.membersOf(oid) {
		var before, after []row.Value
		for j, name := range m.table.Columns {
			was, is := readColumn(r.layouts[oid], name, m.types[j], old, updated)
			if !inserted {
				before = append(before, was)
			}
			if updated != nil {
				after = append(after, is)
			}
		}
		r.found.AddRow(m.table, before, after)
	}
}

// readColumn puts a column's two values together from what the server sends. The old row has only the replica
// identity, and is left out if that has not changed. The new row lacks unchanged values that are stored out of line.
func readColumn(layout []*pglogrepl.RelationMessageColumn, name, kind string, old, updated *pglogrepl.TupleData) (was, is row.Value) {
	i := slices.IndexFunc(layout, func(c *pglogrepl.RelationMessageColumn) bool { return c.Name == name })
	if i < 0 {
		missing := row.Value{Missing: "rows were published without it"}
		return missing, missing
	}
	was, is = valueOf(old, i, kind), valueOf(updated, i, kind)
	switch inIdentity := layout[i].Flags&1 != 0; {
	case !inIdentity:
		was = row.Value{Missing: "it was not part of the replica identity"}
	case old == nil:
		was = is
	case is.Missing != "":
		is = was
	}
	return was, is
}

func valueOf(tuple *pglogrepl.TupleData, i int, kind string) row.Value {
	switch {
	case tuple == nil || i >= len(tuple.Columns) || tuple.Columns[i].DataType == pglogrepl.TupleDataTypeToast:
		return row.Value{Missing: "it is stored out of line, and did not change"}
	case tuple.Columns[i].DataType == pglogrepl.TupleDataTypeNull:
		return row.Value{Null: true}
	}
	text := string(tuple.Columns[i].Data)
	switch kind {
	case "bpchar":
		text = strings.TrimRight(text, " ")
	case "bytea":
		decoded, err := hex.DecodeString(strings.TrimPrefix(text, `\x`))
		if err != nil {
			return row.Value{Missing: "it had another type"}
		}
		text = string(decoded)
	}
	return row.Value{Text: text}
}
