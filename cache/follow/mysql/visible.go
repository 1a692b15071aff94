package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
)

// pastHeader is more than a file of the log can grow by without commits.
const pastHeader = 16 << 10

// Visible takes MariaDB's commits as a file and an offset inside the transaction,
// and MySQL's as a GTID.
func (d *database) Visible(ctx context.Context) (func(engine.Commit) bool, error) {
	ctx, cancel := context.WithTimeout(ctx, engine.QueryTimeout)
	defer cancel()
	if d.mariadb.Load() {
		return d.snapshot(ctx)
	}
	return d.executed(ctx)
}

// snapshot asks MariaDB how far into the log a snapshot would see.
//
// That place moves to a new file as soon as the file is begun, while the commit that filled the
// old one may still be waiting for a replica. So the files before count as visible only on proof.
func (d *database) snapshot(ctx context.Context) (func(engine.Commit) bool, error) {
	status, err := d.variables(ctx, `SHOW STATUS LIKE 'binlog\_snapshot\_%'`)
	if err != nil {
		return nil, err
	}
	file := status["binlog_snapshot_file"]
	offset, err := strconv.ParseUint(status["binlog_snapshot_position"], 10, 64)
	if err != nil {
		return nil, fmt.Errorf("read Binlog_snapshot_position: %w", err)
	}
	at := place{file, offset}
	believed, settled := d.checkpoints.ruledOut(at), offset >= pastHeader
	if believed && settled {
		return at.shows(true), nil
	}

	status, err = d.variables(ctx, `SHOW GLOBAL STATUS LIKE 'Rpl\_semi\_sync\_master\_wait\_sessions'`)
	if err != nil {
		return nil, err
	}
	switch waiting := strings.Trim(status["rpl_semi_sync_master_wait_sessions"], "0") != ""; {
	case waiting && !believed:
		return d.checkpoints.overtaken(at).shows(true), nil
	case !waiting && !settled:
		// That nobody waits is no proof, since a commit begins the new file before it begins
		// to wait. But while one waits, listing the events could block.
		settled, err = d.provesSettled(ctx, file, offset)
	}
	return at.shows(settled), err
}

// shows returns the test for commits up to a place. settled says whether those of earlier files show.
func (p place) shows(settled bool) func(engine.Commit) bool {
	return func(c engine.Commit) bool {
		if c.Series == p.file {
			return c.Number <= p.offset
		}
		return gomysql.CompareBinlogFileName(c.Series, p.file) < 0 && settled
	}
}

// provesSettled looks at the start of a file for a commit that shows, since commits keep
// their order, or for a checkpoint that lets recovery start in this file.
func (d *database) provesSettled(ctx context.Context, file string, offset uint64) (bool, error) {
	events, err := d.QueryContext(ctx, "SHOW BINLOG EVENTS IN '"+strings.ReplaceAll(file, "'", "''")+"' LIMIT 32")
	if err != nil {
		return false, err
	}
	defer events.Close()
	for events.Next() {
		var (
			start              uint64
			kind, info, unused sql.NullString
		)
		if err := events.Scan(&unused, &start, &kind, &unused, &unused, &info); err != nil {
			return false, err
		}
		if kind.String == "Gtid" && start < offset || kind.String == "Binlog_checkpoint" && info.String == file {
			return true, nil
		}
	}
	return false, events.Err()
}

// executed asks MySQL for its GTIDs. It adds each after the commit in the storage engine.
func (d *database) executed(ctx context.Context) (func(engine.Commit) bool, error) {
	var text string
	if err := d.QueryRowContext(ctx, "SELECT @@GLOBAL.gtid_executed").Scan(&text); err != nil {
		return nil, err
	}
	executed, err := gomysql.ParseMysqlGTIDSet(text)
	if err != nil {
		return nil, fmt.Errorf("read gtid_executed: %w", err)
	}
	return func(c engine.Commit) bool {
		one, err := gomysql.ParseMysqlGTIDSet(c.Series)
		return err != nil || executed.Contain(one)
	}, nil
}
