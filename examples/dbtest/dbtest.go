// Package dbtest gives tests empty databases on PostgreSQL, MariaDB and SQLite. The folders
// beneath it test the library's SQL packages. They are in this module because it has the drivers.
package dbtest

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	_ "github.com/go-sql-driver/mysql" // registers the "mysql" driver
	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib" // registers the "pgx" driver
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // registers the "sqlite" driver

	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/internal/testkit/dbserver"
	"github.com/shopcache/shopcache/internal/testkit/proctest"
)

// shared is a server that the first test to need it starts for all.
type shared struct {
	once   sync.Once
	start  func(context.Context, ...string) (*dbserver.Server, error)
	args   []string
	server *dbserver.Server
	err    error
}

var (
	servers = map[sqldb.Kind]*shared{
		sqldb.PostgreSQL: {start: dbserver.PostgreSQL, args: []string{"--fsync=off", "--deadlock_timeout=50ms", "--max_connections=300"}},
		sqldb.MySQL:      {start: dbserver.MariaDB, args: []string{"--innodb-flush-log-at-trx-commit=0", "--max-connections=300"}},
	}
	names atomic.Int64
)

// Stop ends the servers and removes their files. TestMain calls it after the tests.
func Stop() {
	for _, s := range servers {
		if s.server != nil {
			s.server.Close()
		}
	}
}

// Database is a test's own database.
type Database struct {
	Kind sqldb.Kind
	// Driver and DSN are the arguments for sql.Open.
	Driver, DSN string
	// Addr is the server's host:port, which the DSN holds once. It is empty for SQLite.
	Addr string

	name   string
	server *dbserver.Server
}

// Each runs test on each kind of database, as parallel subtests.
func Each(t *testing.T, test func(*testing.T, Database)) {
	t.Helper()
	On(t, []sqldb.Kind{sqldb.PostgreSQL, sqldb.MySQL, sqldb.SQLite}, test)
}

// Servers are the kinds that have users, row locks and a network.
var Servers = []sqldb.Kind{sqldb.PostgreSQL, sqldb.MySQL}

// On is Each for some kinds.
func On(t *testing.T, kinds []sqldb.Kind, test func(*testing.T, Database)) {
	t.Helper()
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, New(t, kind))
		})
	}
}

// New returns an empty database. If its server is not installed the test is skipped, or fails when CI=true.
func New(tb testing.TB, kind sqldb.Kind) Database {
	tb.Helper()
	if kind == sqldb.SQLite {
		const settings = "?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)"
		return Database{Kind: kind, Driver: "sqlite", DSN: "file:" + filepath.Join(tb.TempDir(), "db") + settings}
	}
	s := servers[kind]
	s.once.Do(func() { s.server, s.err = s.start(context.Background(), s.args...) })
	proctest.Require(tb, s.err)

	d := Database{Kind: kind, Driver: s.server.Driver, Addr: s.server.Addr, server: s.server}
	d.DSN = s.server.DSN(dbserver.User, dbserver.Database)
	d.name = fmt.Sprint("test", names.Add(1))
	d.Exec(tb, "CREATE DATABASE "+d.name)
	d.DSN = s.server.DSN(dbserver.User, d.name)
	return d
}

// Open returns a new pool, which is closed at the end of the test.
func (d Database) Open(tb testing.TB) *sql.DB {
	tb.Helper()
	db, err := sql.Open(d.Driver, d.DSN)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = db.Close() })
	return db
}

// Exec runs statements as they are, on a connection of their own.
func (d Database) Exec(tb testing.TB, statements ...string) {
	tb.Helper()
	db := d.Open(tb)
	defer func() { _ = db.Close() }()
	for _, statement := range statements {
		_, err := db.ExecContext(tb.Context(), statement)
		require.NoError(tb, err, statement)
	}
}

// Pgx returns a native connection to PostgreSQL, which is closed at the end of the test.
func (d Database) Pgx(tb testing.TB) *pgx.Conn {
	tb.Helper()
	conn, err := pgx.Connect(tb.Context(), d.DSN)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// User returns the same database as a new user, who has only these rights, such as
// "SELECT, INSERT". In PostgreSQL they cover the tables that exist now. SQLite has no users.
func (d Database) User(tb testing.TB, rights string) Database {
	tb.Helper()
	user := fmt.Sprint("user", names.Add(1))
	if d.Kind == sqldb.PostgreSQL {
		d.Exec(tb, fmt.Sprintf("CREATE USER %s PASSWORD '%s'", user, dbserver.Password),
			"REVOKE CREATE ON SCHEMA public FROM PUBLIC",
			fmt.Sprintf("GRANT %s ON ALL TABLES IN SCHEMA public TO %s", rights, user))
	} else {
		d.Exec(tb, fmt.Sprintf("CREATE USER %s@'127.0.0.1' IDENTIFIED BY '%s'", user, dbserver.Password),
			fmt.Sprintf("GRANT %s ON %s.* TO %s@'127.0.0.1'", rights, d.name, user))
	}
	d.DSN = d.server.DSN(user, d.name)
	return d
}
