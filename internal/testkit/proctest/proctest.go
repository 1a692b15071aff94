// Package proctest runs programs that must not outlive a test.
package proctest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// Process is a running program.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// ErrNotInstalled is the error of Lookup.
var ErrNotInstalled = errors.New("not installed")

// Lookup returns the path of a program on PATH, or where Debian keeps servers.
func Lookup(name string) (string, error) {
	postgres, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name) // the pattern is well formed
	for _, candidate := range append([]string{name, "/usr/sbin/" + name}, postgres...) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is %w", name, ErrNotInstalled)
}

// Require fails the test for an error. If that is ErrNotInstalled, it skips the test unless CI=true.
func Require(tb testing.TB, err error) {
	tb.Helper()
	if errors.Is(err, ErrNotInstalled) && os.Getenv("CI") != "true" {
		tb.Skip(err)
	}
	require.NoError(tb, err)
}

// Find is Lookup under Require.
func Find(tb testing.TB, name string) string {
	tb.Helper()
	path, err := Lookup(name)
	Require(tb, err)
	return path
}

// PickAddr returns a loopback host:port on which nothing listens right now.
func PickAddr() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// FreeAddr is PickAddr for a test.
func FreeAddr(tb testing.TB) string {
	tb.Helper()
	addr, err := PickAddr()
	require.NoError(tb, err)
	return addr
}

// Launch starts cmd. On Linux it dies with the program that started it.
func Launch(cmd *exec.Cmd) (*Process, error) {
	tieToParent(cmd)
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the tie is to this thread
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // callers read cmd.ProcessState
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Start launches cmd and kills it at the end of the test.
func Start(tb testing.TB, cmd *exec.Cmd) *Process {
	tb.Helper()
	p, err := Launch(cmd)
	require.NoError(tb, err)
	tb.Cleanup(p.Kill)
	return p
}

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Kill ends the process if it still runs, and waits for it.
func (p *Process) Kill() { p.End(os.Kill) }

// End sends a signal that ends the process, and waits for it.
func (p *Process) End(signal os.Signal) {
	if p.cmd.Process.Signal(signal) != nil { // the process has ended, or the system lacks the signal
		_ = p.cmd.Process.Kill()
	}
	<-p.exited
}
