// Package postgres invalidates caches by logical replication from PostgreSQL 13 and later.
// Package follow has the Config, and says what a follower promises.
//
// It needs a publication of the tables, and makes a replication slot. Both are called shopcache_<Name>,
// in lower case, with '_' for '.' and '-'. The server keeps all WAL from the slot's position on, so
// drop the slot when you retire the follower. While one runs, the slot moves on even if its tables are idle.
// Making the slot, at first or after it is lost, waits for every open transaction on the server that has written.
//
// The stream does not show changes to a table's definition, its partitions or its publication. The
// follower looks for those in the catalog once a second, and clears the caches when it finds one.
package postgres

import (
	"context"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/cache/follow/internal/command"
	"github.com/shopcache/shopcache/cache/follow/internal/engine"
)

var program = command.Command{
	Kind: engine.Kind{Connect: func(field, address, name string) (engine.Database, error) { return openDatabase(field, address, name) }},
	Flag: "postgres", Help: "the primary database; `URL` is postgres://user:password@host:port/database",
}

// Open checks the server, the user's rights, the publication and the tables, and starts a follower. It does
// not wait for Redis, and ctx bounds only the checks. address names the primary, not a pooler, as
// postgres://user:password@host:port/database or in key=value form. Config.Name has up to 53 bytes.
// A table that is named without a schema is looked for on the user's search_path.
//
// A table includes its partitions. Its Key or Columns must be part of the replica identity,
// which is the primary key unless you change it.
func Open(ctx context.Context, client rueidis.Client, address string, cfg follow.Config) (follow.Follower, error) {
	return program.Open(ctx, client, address, cfg)
}

// Main is the whole of the command shopcache-follow-postgres. It reads the process's flags, and exits.
func Main() { program.Main() }
