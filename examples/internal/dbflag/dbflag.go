// Package dbflag opens the database that a program's -mysql or -postgres flag names,
// and keeps its password out of errors.
package dbflag

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/shopcache/shopcache/internal/cli/mysqlflag"
)

const connectTimeout = 5 * time.Second

// Server is a pool for a database server.
type Server struct {
	DB *sql.DB
	// Label names it for people.
	Label string

	redact func(error) error // keeps a password out of a failure to connect
}

// Reach connects once, and closes the pool if that fails.
func (s *Server) Reach(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := s.DB.PingContext(ctx); err != nil {
		return errors.Join(fmt.Errorf("cannot connect to %s: %w", s.Label, s.redact(err)), s.DB.Close())
	}
	return nil
}

// MySQL reads the value of -mysql. It does not connect.
func MySQL(dsn string) (*Server, error) {
	cfg, err := mysqlflag.Parse("-mysql", dsn, mysql.ParseDSN)
	if err != nil {
		return nil, err
	}
	if cfg.DBName == "" {
		return nil, errors.New("-mysql: name a database after the slash")
	}
	cfg.InterpolateParams = true    // one round trip for a query, not two
	cfg.Logger = &mysql.NopLogger{} // it would repeat errors that are returned anyway
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, fmt.Errorf("-mysql: %w", err)
	}
	return &Server{
		DB:     sql.OpenDB(connector),
		Label:  "MySQL at " + cfg.Addr,
		redact: func(err error) error { return mysqlflag.Redact(cfg.Passwd, err) },
	}, nil
}
