// Package proctest runs programs that must not outlive a test.
package proctest

import (
	"net"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// Process is a running program.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// Find returns the path of a program on PATH or in /usr/sbin, where Debian keeps
// servers. If there is none the test is skipped, or fails when CI=true.
func Find(tb testing.TB, name string) string {
	tb.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		tb.Fatalf("%s is not installed, and CI=true requires it", name)
	}
	tb.Skipf("%s is not installed", name)
	return ""
}

// FreeAddr returns a loopback host:port on which nothing listens right now.
func FreeAddr(tb testing.TB) string {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	require.NoError(tb, listener.Close())
	return listener.Addr().String()
}

// Start starts cmd and kills it at the end of the test. On Linux it also dies
// when the tests crash or are killed.
func Start(tb testing.TB, cmd *exec.Cmd) *Process {
	tb.Helper()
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
	require.NoError(tb, <-started)
	tb.Cleanup(p.Kill)
	return p
}

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Kill ends the process if it still runs, and waits for it.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it fails if the process has ended
	<-p.exited
}
