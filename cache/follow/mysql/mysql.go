// Package mysql invalidates caches from the binary log of MySQL 8 or MariaDB 10.5 and later.
// Package follow has the Config, and says what a follower promises.
//
// The log does not show the rows that a foreign key's cascade changes. So a delete in a table that
// cascades into a followed one, or a change to the columns that it refers to, clears the caches.
//
// MariaDB says when a commit is visible, and so does MySQL with gtid_mode = ON. Otherwise the
// second invalidation covers the gap: it comes after Config.InvalidateAgain, and under semi-synchronous
// replication the server's timeout for that is added, up to a minute.
package mysql

import (
	"context"
	"time"

	driver "github.com/go-sql-driver/mysql"
	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/cache/follow/internal/command"
	"github.com/shopcache/shopcache/cache/follow/internal/engine"
)

var program = command.Command{
	Kind: engine.Kind{
		Again: 500 * time.Millisecond, Unnamed: true,
		Connect: func(field, dsn, _ string) (engine.Database, error) { return openDatabase(field, dsn) },
	},
	Flag: "mysql", Help: "the primary database; `DSN` is user:password@tcp(host:port)/database",
	NeedsSchema: func(dsn string) bool {
		cfg, err := driver.ParseDSN(dsn)
		return err == nil && cfg.DBName == ""
	},
}

// Open checks the server, the user's rights and the tables, and starts a follower. It does not wait for
// Redis, and ctx bounds only the checks. dsn names the primary, as user:password@tcp(host:port)/database.
// A table that is named without a database lies in that one.
//
// Columns may be numbers, text in UTF-8, ASCII or latin1, bytes, enums, JSON, dates and times.
func Open(ctx context.Context, client rueidis.Client, dsn string, cfg follow.Config) (follow.Follower, error) {
	return program.Open(ctx, client, dsn, cfg)
}

// Main is the whole of the command shopcache-follow-mysql. It reads the process's flags, and exits.
func Main() { program.Main() }
