package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
	"github.com/shopcache/shopcache/internal/cli/mysqlflag"
)

// maxSemiSync bounds the wait for a commit of which the server cannot say when it shows.
const maxSemiSync = time.Minute

// serverState is what must be known before the log is read.
type serverState struct {
	flavor        string
	end           position
	only, ignored string // databases, separated by commas
	gtids         bool   // MySQL's
	// unfinished names MySQL's commits that may lie before end and not show yet. Stream sets it.
	unfinished engine.Commit
	// semiSync is how long MySQL can keep a logged commit from showing, up to maxSemiSync.
	semiSync time.Duration
}

// neededSettings make the log show each changed row, with its columns' names.
var neededSettings = [][2]string{{"log_bin", "ON"}, {"binlog_format", "ROW"}, {"binlog_row_image", "FULL"}, {"binlog_row_metadata", "FULL"}}

// state checks the server's settings, and finds the end of its log.
func (d *database) state(ctx context.Context) (serverState, error) {
	ctx, cancel := context.WithTimeout(ctx, engine.QueryTimeout)
	defer cancel()
	settings, err := d.variables(ctx, `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'log_bin', 'gtid_mode', 'log_slave_updates')
		OR Variable_name LIKE 'binlog%' OR Variable_name LIKE 'rpl_semi_sync%'`)
	if err != nil {
		return serverState{}, d.unusable(err)
	}
	if err := checkSettings(settings); err != nil {
		return serverState{}, err
	}

	s := serverState{flavor: gomysql.MariaDBFlavor}
	query, columns := "SHOW MASTER STATUS", []any{&s.end.File, &s.end.Offset, &s.only, &s.ignored}
	if version := settings["version"]; !strings.Contains(version, "MariaDB") {
		s.flavor, columns = gomysql.MySQLFlavor, append(columns, new(string))
		s.gtids, s.semiSync = settings["gtid_mode"] == "ON", semiSyncTimeout(settings)
		if !strings.HasPrefix(version, "8.0.") && !strings.HasPrefix(version, "8.1.") {
			query = "SHOW BINARY LOG STATUS"
		}
	}
	if s.flavor == gomysql.MariaDBFlavor && settings["log_slave_updates"] == "OFF" { // its default, and not MySQL's
		if err := d.checkNoReplica(ctx); err != nil {
			return s, err
		}
	}
	d.mariadb.Store(s.flavor == gomysql.MariaDBFlavor)
	if err := d.QueryRowContext(ctx, query).Scan(columns...); err != nil {
		return s, d.needing("REPLICATION CLIENT ON *.*", fmt.Errorf("find the end of the log: %w", err))
	}
	return s, nil
}

// checkNoReplica is for a server whose log leaves out what it applies from another.
func (d *database) checkNoReplica(ctx context.Context) error {
	status, err := d.variables(ctx, "SHOW GLOBAL STATUS LIKE 'Slaves_running'")
	if err != nil {
		return d.unusable(err)
	}
	if running, _ := strconv.Atoi(status["slaves_running"]); running > 0 {
		return engine.Setupf("the server is a replica, and does not log what it applies. Follow the primary, or put log_slave_updates in its configuration and restart it")
	}
	return nil
}

func (d *database) unusable(err error) error {
	return fmt.Errorf("cannot use the database at %s: %w", d.cfg.Addr, mysqlflag.Redact(d.cfg.Passwd, err))
}

func checkSettings(settings map[string]string) error {
	var wrong []error
	for _, needed := range neededSettings {
		setting, want := needed[0], needed[1]
		mend := fmt.Sprintf("Run: SET GLOBAL %s = %s, and put that in its configuration", setting, want)
		if setting == "log_bin" {
			mend = "Put log_bin and server_id = 1 in its configuration, and restart it"
		}
		switch value, known := settings[setting]; {
		case !known:
			wrong = append(wrong, fmt.Errorf("the server has no %s, which came with MariaDB 10.5 and MySQL 8.0", setting))
		case value != want:
			wrong = append(wrong, fmt.Errorf("the server's %s is %s and must be %s. %s", setting, value, want, mend))
		}
	}
	if wrong != nil {
		return engine.Setupf("%w", errors.Join(wrong...))
	}
	return nil
}

// semiSyncTimeout knows the settings by their old and their new names.
func semiSyncTimeout(settings map[string]string) time.Duration {
	setting := func(name string) string {
		return cmp.Or(settings["rpl_semi_sync_source_"+name], settings["rpl_semi_sync_master_"+name])
	}
	if setting("enabled") != "ON" || setting("wait_point") != "AFTER_SYNC" {
		return 0
	}
	ms, _ := strconv.ParseUint(setting("timeout"), 10, 64)
	return time.Duration(min(ms, uint64(maxSemiSync.Milliseconds()))) * time.Millisecond
}

// logs checks that the server does not leave the tables out of its log.
func (s serverState) logs(tables []*engine.Table) error {
	for _, t := range tables {
		leftOut := s.only != "" && !slices.Contains(strings.Split(s.only, ","), t.Schema) ||
			s.only == "" && slices.Contains(strings.Split(s.ignored, ","), t.Schema)
		if leftOut {
			return engine.Setupf("the server's %s leaves %s out of the log. Remove that from its configuration, and restart it", s.filteredBy(), t.Schema)
		}
	}
	return nil
}

// filteredBy names the setting that leaves some databases out of the log, or returns "".
// The server applies it to a statement's default database, and not to the tables it names.
func (s serverState) filteredBy() string {
	switch {
	case s.only != "":
		return "binlog_do_db"
	case s.ignored != "":
		return "binlog_ignore_db"
	}
	return ""
}
