package dbserver

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"

	"github.com/shopcache/shopcache/internal/testkit/proctest"
)

// PostgreSQL starts a server. args go to postgres, such as "--wal_level=logical".
func PostgreSQL(ctx context.Context, args ...string) (*Server, error) {
	binary, noServer := proctest.Lookup("postgres")
	initdb, noInitdb := proctest.Lookup("initdb")
	if err := errors.Join(noServer, noInitdb); err != nil {
		return nil, err
	}
	s := &Server{
		Driver: "pgx", binary: binary, ready: "ready to accept connections", dsn: "postgres://%s:%s@%s/%s?sslmode=disable",
		crash: syscall.SIGQUIT, // it saves nothing, and ends the server's children too
	}
	return start(ctx, s, func() (err error) {
		data := s.path("data")
		s.args = append([]string{
			"-D", data, "--listen_addresses=127.0.0.1", "--port=" + s.port(), "--unix_socket_directories=",
		}, args...)
		if err := os.WriteFile(s.path("password"), []byte(Password), 0o600); err != nil {
			return err
		}
		if s.account, err = unprivileged(s.dir, s.path("password")); err != nil {
			return err
		}
		// "password" spares each connection the thousands of hashes that SCRAM takes on the client.
		err = run(s.command(ctx, initdb, "-D", data, "--username="+User, "--pwfile="+s.path("password"),
			"--auth=password", "--encoding=UTF8", "--locale=C", "--no-sync"))
		if err != nil {
			return err
		}
		create := s.command(ctx, binary, "--single", "-F", "-D", data, "postgres")
		create.Stdin = strings.NewReader("CREATE DATABASE " + Database + "\n")
		return run(create)
	})
}
