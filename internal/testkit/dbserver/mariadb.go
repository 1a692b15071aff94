package dbserver

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/shopcache/shopcache/internal/testkit/proctest"
)

// mariadbSetup runs at every start, before the server takes connections.
const mariadbSetup = `CREATE DATABASE IF NOT EXISTS ` + Database + `;
CREATE USER IF NOT EXISTS ` + User + `@'127.0.0.1' IDENTIFIED BY '` + Password + `';
GRANT ALL ON *.* TO ` + User + `@'127.0.0.1' WITH GRANT OPTION;
`

// MySQLInstead returns the mysqld that SHOPCACHE_TEST_MYSQLD names. If there is one, it runs in place of MariaDB.
func MySQLInstead() string { return os.Getenv("SHOPCACHE_TEST_MYSQLD") }

// MariaDB starts a server. args go to mariadbd.
func MariaDB(ctx context.Context, args ...string) (*Server, error) {
	s := &Server{Driver: "mysql", binary: MySQLInstead(), ready: "ready for connections", crash: os.Kill, dsn: "%s:%s@tcp(%s)/%s"}
	common := []string{"--no-defaults", "--loose-innodb-log-file-size=16M"}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	installer, installFlag := s.binary, "--initialize-insecure"
	if s.binary != "" {
		common = append(common, "--loose-mysqlx=OFF") // it would listen on a fixed port of every interface
	} else {
		var noServer, noInstaller error
		s.binary, noServer = proctest.Lookup("mariadbd")
		installer, noInstaller = proctest.Lookup("mariadb-install-db")
		if err := errors.Join(noServer, noInstaller); err != nil {
			return nil, err
		}
		installFlag = "--skip-test-db"
	}
	return start(ctx, s, func() error {
		// A starting server deletes temporary tables in tmpdir, other servers' too.
		common = append(common, "--datadir="+s.path("data"), "--tmpdir="+s.dir)
		s.args = slices.Concat(common, []string{
			"--bind-address=127.0.0.1", "--port=" + s.port(), "--skip-name-resolve",
			"--socket=s", // relative to datadir, since a socket's path must be short
			"--pid-file=" + s.path("pid"), "--init-file=" + s.path("setup.sql"),
		}, args)
		if err := os.WriteFile(s.path("setup.sql"), []byte(mariadbSetup), 0o600); err != nil {
			return err
		}
		return run(s.command(ctx, installer, append(common, installFlag)...))
	})
}
