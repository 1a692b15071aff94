package main

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"
)

const (
	// maxPrepared bounds the XA transactions whose keys are remembered.
	maxPrepared = 100

	causeStatement = "a session wrote to it with a binlog_format other than ROW"
	causeXA        = "an XA transaction was committed whose keys are not known"
)

// reader turns events into changes. It does no I/O.
type reader struct {
	tables []*table
	at     position
	found  change // since the last take

	// An XA transaction's rows are logged when it is prepared, and show only when it
	// is committed, any time later.
	transaction change            // what the current one has changed, less found
	prepared    map[string]change // by XID
}

func newReader(tables []*table, from position) *reader {
	r := &reader{tables: tables, at: from, prepared: map[string]change{}}
	r.transaction.addWhole(causeXA, tables...) // from may be in the middle of one
	return r
}

// skipTo starts at a position without having seen what came before it.
func (r *reader) skipTo(p position, cause string) {
	r.at = p
	r.found.addWhole(cause, r.tables...)
}

// take returns what was found since the last call.
func (r *reader) take() change {
	c := r.found
	c.upTo, r.found = r.at, change{}
	for t := range c.keys {
		r.transaction.addWhole(causeXA, t)
	}
	for t := range c.whole {
		r.transaction.addWhole(causeXA, t)
	}
	return c
}

// read takes in one event, and reports whether it is time to call take.
func (r *reader) read(event *replication.BinlogEvent) (ready bool, err error) {
	header := event.Header
	switch e := event.Event.(type) {
	case *replication.RotateEvent: // also the first event of a connection
		if name := string(e.NextLogName); name != r.at.File {
			r.at = position{File: name, Offset: uint32(e.Position)}
		}
		return false, nil
	case *replication.FormatDescriptionEvent: // heads a file, wherever reading starts
		actual := origin{Server: header.ServerID, Created: header.Timestamp}
		if r.at.Origin != (origin{}) && r.at.Origin != actual {
			return false, fmt.Errorf("%w: %s is another file now, after a reset or a change of server", errLost, r.at.File)
		}
		r.at.Origin = actual
		return true, nil
	case *replication.MariadbGTIDEvent, *replication.GTIDEvent, *replication.GtidTaggedLogEvent:
		r.transaction = change{}
		return false, nil
	case *replication.RowsEvent:
		r.readRows(e)
		return r.found.size() >= batchKeys, nil
	case *replication.XIDEvent:
	case *replication.QueryEvent:
		r.readQuery(string(e.Schema), string(e.Query))
	case *replication.ExecuteLoadQueryEvent: // LOAD DATA as a statement, whose text is not decoded
		for _, t := range r.tables {
			if bytes.Contains(bytes.ToLower(event.RawData), []byte(strings.ToLower(t.table))) {
				r.found.addWhole(causeStatement, t)
			}
		}
	case *replication.TransactionPayloadEvent: // a transaction that MySQL compressed
		at := r.at
		for _, inner := range e.Events {
			if _, err := r.read(inner); err != nil {
				return false, err
			}
		}
		r.at = at
	default:
		switch header.EventType {
		case replication.INCIDENT_EVENT:
			r.found.addWhole("the server left changes out of the log", r.tables...)
		case replication.XA_PREPARE_LOG_EVENT:
		default:
			return false, nil
		}
	}
	r.at.Offset = max(r.at.Offset, header.LogPos) // which some servers leave at 0 inside a transaction
	return true, nil
}

func (r *reader) readQuery(schema, query string) {
	// The server writes these itself, in one spelling.
	if xid, ok := strings.CutPrefix(query, "XA END "); ok {
		if len(r.prepared) >= maxPrepared {
			clear(r.prepared)
		}
		var all change
		all.merge(r.transaction)
		all.merge(r.found)
		r.prepared[xid] = all
	} else if xid, ok := strings.CutPrefix(query, "XA COMMIT "); ok {
		all, known := r.prepared[xid]
		if !known {
			all.addWhole(causeXA, r.tables...)
		}
		r.found.merge(all)
		delete(r.prepared, xid)
	} else if xid, ok := strings.CutPrefix(query, "XA ROLLBACK "); ok {
		delete(r.prepared, xid)
	} else {
		for _, s := range readings(schema, query) {
			for _, t := range r.tables {
				if cause := s.changes(t.mapping); cause != "" {
					r.found.addWhole(cause, t)
				}
			}
		}
	}
}
