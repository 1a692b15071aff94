package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
)

const plugin = "pgoutput"

// position is what Redis has. The slot is told of a position only after Redis, so a slot that is
// further on has lost something: it was made anew, or Redis has forgotten writes.
type position struct {
	System string        `json:"system"`
	LSN    pglogrepl.LSN `json:"lsn"`
	// Shapes has the shape of each table, separated by spaces.
	Shapes string `json:"shapes"`
}

func (p position) String() string { return p.LSN.String() }

type slot struct {
	exists, lost bool
	confirmed    pglogrepl.LSN
}

func (d *database) slot(ctx context.Context) (s slot, err error) {
	ctx, cancel := context.WithTimeout(ctx, engine.QueryTimeout)
	defer cancel()
	var ours bool
	err = d.QueryRowContext(ctx, `SELECT COALESCE(database = current_database() AND plugin = $2, false),
		COALESCE(wal_status = 'lost', false), COALESCE(confirmed_flush_lsn, '0/0')::text
		FROM pg_replication_slots WHERE slot_name = $1`, d.name, plugin).Scan(&ours, &s.lost, &s.confirmed)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return slot{}, nil
	case err != nil:
		return slot{}, d.unusable(err)
	case !ours:
		return slot{}, engine.Setupf("the slot %s belongs to another database or program; give this follower another name", d.name)
	}
	s.exists = true
	return s, nil
}

// replicate connects as a replica does.
func (d *database) replicate(ctx context.Context) (*pgconn.PgConn, error) {
	ctx, cancel := context.WithTimeout(ctx, engine.QueryTimeout)
	defer cancel()
	cfg := d.cfg.Config.Copy()
	cfg.RuntimeParams["replication"] = "database"
	cfg.RuntimeParams["wal_sender_timeout"] = fmt.Sprint(senderTimeout.Milliseconds())
	conn, err := pgconn.ConnectConfig(ctx, cfg)
	switch {
	case errorCode(err) == codeNoPrivilege:
		return nil, engine.Setupf("the user may not replicate. Run: ALTER ROLE %s REPLICATION", quote(d.cfg.User))
	case errorCode(err) == codeNoSender:
		return nil, fmt.Errorf("%w. If it is max_wal_senders, raise that with ALTER SYSTEM, and restart the server", d.unusable(err))
	case err != nil:
		return nil, d.unusable(err)
	}
	return conn, nil
}

// ensureSlot makes the slot anew unless it can be read. That waits for the transactions that are writing.
func (d *database) ensureSlot(ctx context.Context, conn *pgconn.PgConn, feed *engine.Feed) (made bool, err error) {
	s, err := d.slot(ctx)
	if err != nil || s.exists && !s.lost && feed.Lost == nil {
		return false, err
	}
	// After a restore the new slot can be behind the old position, and a crash before the clear would hide the gap.
	if err := feed.Bookmark.Forget(ctx); err != nil {
		return false, err
	}
	if s.exists {
		if err := pglogrepl.DropReplicationSlot(ctx, conn, d.name, pglogrepl.DropReplicationSlotOptions{}); err != nil {
			return false, d.streamError(err)
		}
	}
	if running, _ := d.running(ctx); running != (engine.Commit{}) { // it is only for the log
		d.logger.Warn("nothing is invalidated until the new slot is made, which waits for all open writes; see pg_stat_activity and pg_prepared_xacts",
			"slot", d.name)
	}
	_, err = pglogrepl.CreateReplicationSlot(ctx, conn, d.name, plugin, pglogrepl.CreateReplicationSlotOptions{SnapshotAction: "NOEXPORT_SNAPSHOT"})
	if err != nil {
		return false, d.streamError(err)
	}
	return true, nil
}

func (d *database) streamError(err error) error {
	switch errorCode(err) {
	// The stream has come to a time at which there was no publication, or to a value
	// that is not text in UTF-8. The server would stop there at every attempt.
	case codeNoObject, codeBadBytes, codeNoCharacter:
		return fmt.Errorf("%w: %w", engine.ErrLost, err)
	case codeInUse:
		return fmt.Errorf("a follower with this name holds the slot, and has other tables or has just died: %w", err)
	case codeNoSlotFree:
		return engine.Setupf("%w. Raise it with ALTER SYSTEM SET max_replication_slots, and restart the server", err)
	}
	return fmt.Errorf("read the slot %s: %w", d.name, err)
}
