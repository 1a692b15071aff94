package mysql

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
)

// maxPrepared bounds the XA transactions whose keys are remembered.
const maxPrepared = 100

var (
	errStatement = errors.New("a session wrote to it with a binlog_format other than ROW")
	errXA        = errors.New("an XA transaction was committed whose keys are not known")
)

// reader turns events into changes. It does no I/O.
type reader struct {
	tables  []*engine.Table
	reaches *reaches
	at      position
	found   engine.Change // since the last take
	mapped  []name        // the tables of the current statement
	// semiSync is how long a commit may take to show if it has no GTID.
	semiSync time.Duration
	// commit is the current transaction, and written is about when it was committed.
	commit  engine.Commit
	written time.Time
	// inside is set until the transaction's last event, and holds the position at its start. A stream
	// that resumed further on would not learn which commit this is, and so would not wait for it.
	inside bool

	// An XA transaction's rows are logged when it is prepared, and show only when it
	// is committed, any time later.
	transaction engine.Change            // what the current one has changed, less found
	prepared    map[string]engine.Change // by XID
}

func newReader(tables []*engine.Table, reaches *reaches, server serverState, from position) *reader {
	r := &reader{tables: tables, reaches: reaches, at: from, semiSync: server.semiSync, prepared: map[string]engine.Change{}}
	r.transaction.AddWhole(errXA, tables...) // from may be in the middle of one
	return r
}

// skipTo starts at the log's end without having seen what came before it. The last commits there may not show yet.
func (r *reader) skipTo(server serverState, cause error) {
	r.at, r.commit = server.end, server.unfinished
	if server.flavor == gomysql.MariaDBFlavor {
		r.commit = engine.Commit{Series: r.at.File, Number: uint64(r.at.Offset)}
	}
	r.found.AddWhole(cause, r.tables...)
}

// take returns what was found since the last call.
func (r *reader) take() engine.Change {
	c := r.found
	r.found = engine.Change{}
	c.UpTo, c.Commit, c.At = r.at, r.commit, r.written
	if c.Commit == (engine.Commit{}) && len(c.Tables()) > 0 {
		c.Again = r.semiSync
	}
	r.transaction.AddWhole(errXA, c.Tables()...)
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
			return false, fmt.Errorf("%w: %s is another file now, after a reset or a change of server", engine.ErrLost, r.at.File)
		}
		r.at.Origin = actual
		return true, nil
	case *replication.MariadbGTIDEvent:
		r.begin(header, engine.Commit{Series: r.at.File, Number: uint64(max(header.LogPos, r.at.Offset+1))})
		r.inside = !e.IsStandalone()
		return false, nil
	case *replication.GTIDEvent:
		r.begin(header, gtidOf(e))
		return false, nil
	case *replication.GtidTaggedLogEvent:
		r.begin(header, gtidOf(&e.GTIDEvent))
		return false, nil
	case *replication.TableMapEvent:
		r.mapped = append(r.mapped, name{string(e.Schema), string(e.Table)})
		return false, nil
	case *replication.RowsEvent:
		r.readRows(e)
		return r.found.Full(), nil
	case *replication.XIDEvent:
		r.inside = false
	case *replication.QueryEvent:
		r.inside = insideAfter(string(e.Query), r.inside)
		r.readQuery(string(e.Schema), string(e.Query))
	case *replication.ExecuteLoadQueryEvent: // LOAD DATA as a statement, whose text is not decoded
		for _, t := range r.tables {
			if bytes.Contains(bytes.ToLower(event.RawData), []byte(strings.ToLower(t.Name))) {
				r.found.AddWhole(errStatement, t)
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
			r.found.AddWhole(errors.New("the server left changes out of the log"), r.tables...)
		case replication.XA_PREPARE_LOG_EVENT:
			r.inside = false
		default:
			return false, nil
		}
	}
	if !r.inside {
		r.at.Offset = max(r.at.Offset, header.LogPos) // which some servers leave at 0 inside a transaction
	}
	return true, nil
}

// insideAfter reports whether a transaction is open after the query. The server writes these itself, in one spelling.
func insideAfter(query string, before bool) bool {
	if query == "COMMIT" || query == "ROLLBACK" {
		return false
	}
	return before || query == "BEGIN" || strings.HasPrefix(query, "XA START ")
}

// begin starts a transaction. Its first event has the time of the statement that committed it.
func (r *reader) begin(header *replication.EventHeader, commit engine.Commit) {
	r.mapped, r.inside = r.mapped[:0], false
	r.transaction, r.commit, r.written = engine.Change{}, commit, time.Unix(int64(header.Timestamp), 0)
}

// gtidOf returns the zero Commit for a transaction that has no GTID.
func gtidOf(e *replication.GTIDEvent) engine.Commit {
	gtid, err := e.GTIDNext()
	if err != nil || e.GNO == 0 {
		return engine.Commit{}
	}
	return engine.Commit{Series: gtid.String()}
}

func (r *reader) readQuery(schema, query string) {
	// The server writes these itself, in one spelling.
	if xid, ok := strings.CutPrefix(query, "XA END "); ok {
		if len(r.prepared) >= maxPrepared {
			clear(r.prepared)
		}
		var all engine.Change
		all.Merge(r.transaction)
		all.Merge(r.found)
		r.prepared[xid] = all
	} else if xid, ok := strings.CutPrefix(query, "XA COMMIT "); ok {
		all, known := r.prepared[xid]
		if !known {
			all.AddWhole(errXA, r.tables...)
		}
		r.found.Merge(all)
		delete(r.prepared, xid)
	} else if xid, ok := strings.CutPrefix(query, "XA ROLLBACK "); ok {
		delete(r.prepared, xid)
	} else {
		for _, s := range readings(schema, query) {
			for _, t := range r.tables {
				r.readStatement(s, t)
			}
		}
	}
}

func (r *reader) readStatement(s statement, t *engine.Table) {
	if cause := s.changes(nameOf(t)); cause != "" {
		r.found.AddWhole(errors.New(cause), t)
	}
	for _, c := range r.reaches.of(t).cascades {
		if s.changes(c.parent) != "" {
			r.found.AddWhole(c.cause(), t)
		}
	}
}
