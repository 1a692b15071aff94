package mysql

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
)

// Visible takes MariaDB's commits as a file and an offset inside the transaction,
// and MySQL's as a GTID.
func (d *database) Visible(ctx context.Context) (func(engine.Commit) bool, error) {
	ctx, cancel := context.WithTimeout(ctx, engine.QueryTimeout)
	defer cancel()
	if !d.mariadb.Load() {
		return d.executed(ctx)
	}
	err := d.look(ctx)
	shown := d.horizon.last()
	return func(c engine.Commit) bool { return notAfter(c, shown) }, err
}

// look tells the horizon how far MariaDB's commits have come.
func (d *database) look(ctx context.Context) error {
	streamed := d.horizon.streamed()
	status, err := d.variables(ctx, `SHOW STATUS LIKE 'binlog\_%'`)
	if err != nil {
		return err
	}
	offset, badOffset := strconv.ParseUint(status["binlog_snapshot_position"], 10, 64)
	groups, badGroups := strconv.ParseUint(status["binlog_group_commits"], 10, 64)
	if err := errors.Join(badOffset, badGroups); err != nil {
		return fmt.Errorf("read the log's status: %w", err)
	}
	exact := d.horizon.snapshot(streamed, engine.Commit{Series: status["binlog_snapshot_file"], Number: offset}, groups)
	if exact || notAfter(streamed, d.horizon.last()) {
		return nil
	}

	asked := time.Now()
	status, err = d.variables(ctx, `SHOW GLOBAL STATUS LIKE 'Rpl\_semi\_sync\_master\_wait\_sessions'`)
	if err != nil || !d.horizon.waiting(strings.Trim(status["rpl_semi_sync_master_wait_sessions"], "0") != "", asked) {
		return err
	}
	// A commit that fills its file begins the next, which takes a while, before it begins to wait.
	// This statement needs the log, and so comes after that. While somebody waits, it could block.
	if _, err := d.ExecContext(ctx, "SHOW MASTER STATUS"); err != nil {
		return err
	}
	d.horizon.drain(streamed, time.Now())
	return nil
}

// executed asks MySQL for its GTIDs. It adds each after the commit in the storage engine.
func (d *database) executed(ctx context.Context) (func(engine.Commit) bool, error) {
	var text, owned string
	if err := d.QueryRowContext(ctx, "SELECT @@GLOBAL.gtid_executed, @@GLOBAL.gtid_owned").Scan(&text, &owned); err != nil {
		return nil, err
	}
	executed, err := gomysql.ParseMysqlGTIDSet(text)
	if err != nil {
		return nil, fmt.Errorf("read gtid_executed: %w", err)
	}
	return func(c engine.Commit) bool {
		one, err := gomysql.ParseMysqlGTIDSet(c.Series)
		return err != nil || executed.Contain(one) || owned == "" // a session can claim a GTID and then roll back
	}, nil
}

// owners matches the thread that gtid_owned names after each GTID.
var owners = regexp.MustCompile(`#\d+`)

// unfinished asks MySQL for the GTIDs that it has given out and not yet committed. They show as one Commit.
func (d *database) unfinished(ctx context.Context) (engine.Commit, error) {
	ctx, cancel := context.WithTimeout(ctx, engine.QueryTimeout)
	defer cancel()
	var owned string
	err := d.QueryRowContext(ctx, "SELECT @@GLOBAL.gtid_owned").Scan(&owned)
	return engine.Commit{Series: owners.ReplaceAllString(owned, "")}, err
}
