// Package mariadbtest gives a test a MariaDB server of its own, in a temporary
// folder and on a free loopback port. If SHOPCACHE_TEST_MYSQLD names a mysqld,
// the server is that MySQL instead.
package mariadbtest

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql" // registers the "mysql" driver
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/internal/proctest"
)

// Password belongs to the user in DSN.
const Password = "mariadbtest-secret"

// setup runs at every start, before the server takes connections.
const setup = `CREATE DATABASE IF NOT EXISTS shop;
CREATE USER IF NOT EXISTS shop@'127.0.0.1' IDENTIFIED BY '` + Password + `';
GRANT ALL ON *.* TO shop@'127.0.0.1' WITH GRANT OPTION;
`

// Server is a MariaDB whose data and port outlast its process.
type Server struct {
	binary  string
	mysql   bool
	args    []string
	dir     string
	addr    string
	process *proctest.Process
}

// Start starts a server with an empty database, which lasts until the end of
// the test. args go to mariadbd. If MariaDB is not installed the test is
// skipped, or fails when CI=true.
func Start(tb testing.TB, args ...string) *Server {
	tb.Helper()
	s := &Server{binary: os.Getenv("SHOPCACHE_TEST_MYSQLD"), dir: tb.TempDir()}
	s.mysql = s.binary != ""

	// A starting server deletes temporary tables in tmpdir, other servers' too.
	common := []string{"--no-defaults", "--datadir=" + s.path("data"), "--tmpdir=" + s.dir, "--innodb-log-file-size=16M"}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	installer, installFlag := s.binary, "--initialize-insecure"
	if s.mysql {
		common = append(common, "--loose-mysqlx=OFF") // it would listen on a fixed port of every interface
	} else {
		s.binary = proctest.Find(tb, "mariadbd")
		installer, installFlag = proctest.Find(tb, "mariadb-install-db"), "--skip-test-db"
	}
	output, err := exec.CommandContext(tb.Context(), installer, slices.Concat(common, []string{installFlag})...).CombinedOutput()
	require.NoError(tb, err, "%s:\n%s", installer, output)
	require.NoError(tb, os.WriteFile(s.path("setup.sql"), []byte(setup), 0o600))

	s.addr = proctest.FreeAddr(tb)
	host, port, err := net.SplitHostPort(s.addr)
	require.NoError(tb, err)
	s.args = slices.Concat(common, []string{
		"--bind-address=" + host, "--port=" + port, "--skip-name-resolve",
		"--socket=s", // relative to datadir, since a socket's path must be short
		"--pid-file=" + s.path("pid"), "--init-file=" + s.path("setup.sql"),
	}, args)
	s.Restart(tb)
	return s
}

// IsMySQL reports whether the server is MySQL, and not MariaDB.
func (s *Server) IsMySQL() bool { return s.mysql }

// Addr returns the server's host:port.
func (s *Server) Addr() string { return s.addr }

// DSN returns an address for go-sql-driver/mysql, as a user with all privileges.
func (s *Server) DSN() string { return fmt.Sprintf("shop:%s@tcp(%s)/shop", Password, s.addr) }

// DB returns a pool of connections, which is closed at the end of the test.
func (s *Server) DB(tb testing.TB) *sql.DB {
	tb.Helper()
	db, err := sql.Open("mysql", s.DSN())
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = db.Close() })
	return db
}

// Stop kills the server, as a crash would, and waits until it is gone.
func (s *Server) Stop() {
	if s.process != nil {
		s.process.Kill()
	}
}

// Restart stops the server if it runs, and starts it on the same port with the
// same data. It returns once the server answers. args override those of Start,
// until the next Restart.
func (s *Server) Restart(tb testing.TB, args ...string) {
	tb.Helper()
	s.Stop()
	log, err := os.Create(s.path("log"))
	require.NoError(tb, err)
	defer func() { _ = log.Close() }()
	cmd := exec.Command(s.binary, slices.Concat(s.args, args)...)
	cmd.Stdout, cmd.Stderr = log, log
	s.process = proctest.Start(tb, cmd)

	ctx, cancel := context.WithTimeout(tb.Context(), time.Minute)
	defer cancel()
	for {
		// The log, not the port, tells that the server which answers is this one.
		text, err := os.ReadFile(log.Name())
		require.NoError(tb, err)
		if strings.Contains(string(text), "ready for connections") {
			return
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-s.process.Exited():
		case <-ctx.Done():
		}
		text, _ = os.ReadFile(log.Name())
		tb.Fatalf("%s did not start:\n%s", s.binary, text)
	}
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }
