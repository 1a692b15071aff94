package dbflag

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// errPostgresURL stands in for the parsers' errors, which can quote the password.
var errPostgresURL = errors.New("-postgres: want postgres://user:password@host:port/database[?option=value], with / ? # @ in the password percent-encoded")

// PostgreSQL reads the value of -postgres. It does not connect, and refuses a URL for
// which the driver would choose a host or a database itself.
func PostgreSQL(address string) (*Server, error) {
	address = strings.TrimSpace(address)
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" || u.Hostname() == "" || len(u.Path) < 2 {
		return nil, errPostgresURL
	}
	if strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") { // the password has ended the host early
		return nil, errPostgresURL
	}
	cfg, err := pgx.ParseConfig(address)
	if err != nil {
		return nil, errPostgresURL
	}
	return &Server{
		DB:     stdlib.OpenDB(*cfg),
		Label:  "PostgreSQL at " + net.JoinHostPort(cfg.Host, strconv.Itoa(int(cfg.Port))),
		redact: withoutUser,
	}, nil
}

// withoutUser leaves out the user's name: with the colon mistyped, the password is part of it.
func withoutUser(err error) error {
	const badLogin = "28" // a class of SQLSTATE
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(refusal.Code, badLogin) {
		return fmt.Errorf("it refuses this user or password (SQLSTATE %s)", refusal.Code)
	}
	if failure, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return failure.Unwrap()
	}
	return err
}
