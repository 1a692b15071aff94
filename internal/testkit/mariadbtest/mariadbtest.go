// Package mariadbtest gives a test a MariaDB server of its own, to configure or to stop.
// A test that only needs a database gets one faster from dbtest.
package mariadbtest

import (
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/dbserver"
	"github.com/shopcache/shopcache/internal/testkit/proctest"
)

// Password belongs to the user in DSN.
const Password = dbserver.Password

// Server is a MariaDB whose data and port outlast its process.
type Server struct{ server *dbserver.Server }

// Start starts a server with an empty database, which lasts until the end of
// the test. args go to mariadbd. If MariaDB is not installed the test is
// skipped, or fails when CI=true.
func Start(tb testing.TB, args ...string) *Server {
	tb.Helper()
	server, err := dbserver.MariaDB(tb.Context(), args...)
	proctest.Require(tb, err)
	tb.Cleanup(server.Close)
	return &Server{server}
}

// IsMySQL reports whether the server is MySQL, and not MariaDB.
func (s *Server) IsMySQL() bool { return dbserver.MySQLInstead() != "" }

// Addr returns the server's host:port.
func (s *Server) Addr() string { return s.server.Addr }

// DSN returns an address for go-sql-driver/mysql, as a user with all privileges.
func (s *Server) DSN() string { return s.server.DSN(dbserver.User, dbserver.Database) }

// DB returns a pool of connections, which is closed at the end of the test.
func (s *Server) DB(tb testing.TB) *sql.DB {
	tb.Helper()
	db, err := sql.Open(s.server.Driver, s.DSN())
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = db.Close() })
	return db
}

// Stop kills the server, as a crash would, and waits until it is gone.
func (s *Server) Stop() { s.server.Stop() }

// Restart is [dbserver.Server.Restart] for a test.
func (s *Server) Restart(tb testing.TB, args ...string) {
	tb.Helper()
	require.NoError(tb, s.server.Restart(tb.Context(), args...))
}
