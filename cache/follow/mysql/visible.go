package mysql

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
)

// pastHeader is an offset that a file of the log reaches only by commits.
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
// old one may still be waiting for a replica. So the file before counts as visible only if
// nobody is waiting, or if the new file has commits of its own.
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
	stalled := false
	if offset < pastHeader {
		if status, err = d.variables(ctx, `SHOW GLOBAL STATUS LIKE 'Rpl\_semi\_sync\_master\_wait\_sessions'`); err != nil {
			return nil, err
		}
		stalled = strings.Trim(status["rpl_semi_sync_master_wait_sessions"], "0") != ""
	}
	return func(c engine.Commit) bool {
		if c.Series == file {
			return c.Number <= offset
		}
		return gomysql.CompareBinlogFileName(c.Series, file) < 0 && !stalled
	}, nil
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
