// Package dbserver runs PostgreSQL and MariaDB for tests and measurements, each in a
// temporary folder and on a free loopback port. Whoever connects imports the driver.
package dbserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shopcache/shopcache/internal/testkit/proctest"
)

// The user that has all rights, and a database that exists from the start.
const (
	User     = "shop"
	Password = "dbserver-secret"
	Database = "shop"
)

// Server is a database server whose data and port outlast its process.
type Server struct {
	// Driver is the name under which database/sql knows its driver.
	Driver string
	// Addr is its host:port.
	Addr string

	dir     string
	binary  string
	args    []string
	account *syscall.SysProcAttr // whom it runs as, if not as this program
	ready   string               // what it logs once it takes connections
	crash   os.Signal
	dsn     string // a format for the user, password, address and database
	process *proctest.Process
}

// start lets install fill a new folder, and starts the server.
func start(ctx context.Context, s *Server, install func() error) (_ *Server, err error) {
	// Installing takes seconds, in which any outgoing connection could take a free port.
	reserved, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer func() { _ = reserved.Close() }()
	s.Addr = reserved.Addr().String()
	if s.dir, err = os.MkdirTemp("", "dbserver-"); err != nil {
		return nil, err
	}
	if err = errors.Join(install(), reserved.Close()); err == nil {
		err = s.Restart(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// DSN returns an address for the Driver. Every user has the same Password.
func (s *Server) DSN(user, database string) string {
	return fmt.Sprintf(s.dsn, user, Password, s.Addr, database)
}

// Stop ends the server as a crash would, and waits until it is gone.
func (s *Server) Stop() {
	if s.process != nil {
		s.process.End(s.crash)
	}
}

// Close stops the server and removes its data.
func (s *Server) Close() {
	s.Stop()
	_ = os.RemoveAll(s.dir) // it is a temporary folder
}

// Restart stops the server if it runs, and starts it on the same port with the same data.
// It returns once the server answers. args override the first ones, until the next Restart.
func (s *Server) Restart(ctx context.Context, args ...string) error {
	s.Stop()
	log, err := os.Create(s.path("log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := s.command(context.WithoutCancel(ctx), s.binary, slices.Concat(s.args, args)...)
	cmd.Stdout, cmd.Stderr = log, log
	if s.process, err = proctest.Launch(cmd); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// The log, not the port, tells that the server which answers is this one.
	for !strings.Contains(s.log(), s.ready) {
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-s.process.Exited():
		case <-ctx.Done():
		}
		return fmt.Errorf("%s did not start:\n%s", s.binary, s.log())
	}
	return nil
}

func (s *Server) log() string {
	text, _ := os.ReadFile(s.path("log")) // Restart has just made it
	return string(text)
}

func (s *Server) command(ctx context.Context, binary string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, s.account
	return cmd
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w:\n%s", cmd.Path, err, output)
	}
	return nil
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) port() string { return s.Addr[strings.LastIndex(s.Addr, ":")+1:] }
