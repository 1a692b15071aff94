package faultproxy_test

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/shopcache/shopcache/internal/testkit/faultproxy"
)

const (
	// patience bounds a wait for something that must happen.
	patience = time.Minute
	// quiet is how long a test watches for something that must not. A busy
	// machine can make such a check miss a bug, but cannot make it fail.
	quiet = 50 * time.Millisecond
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a proxy in front of a listener, with the test playing both ends.
type rig struct {
	*faultproxy.Proxy
	t      *testing.T
	target *net.TCPListener
}

func newRig(t *testing.T) rig {
	t.Helper()
	target, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = target.Close() })
	proxy, err := faultproxy.Start(target.Addr().String())
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	return rig{proxy, t, target}
}

func (r rig) own(conn net.Conn, err error) net.Conn {
	r.t.Helper()
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (r rig) dial() net.Conn { return r.own(net.Dial("tcp", r.Addr())) }

func (r rig) accept() net.Conn {
	require.NoError(r.t, r.target.SetDeadline(time.Now().Add(patience)))
	return r.own(r.target.Accept())
}

// connect returns the ends of a connection that has worked in both directions.
func (r rig) connect() (client, server net.Conn) {
	client = r.dial()
	server = r.accept()
	send(r.t, client, "ping")
	expect(r.t, server, "ping")
	send(r.t, server, "pong")
	expect(r.t, client, "pong")
	return client, server
}

func send(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	require.NoError(t, err)
}

func read(t *testing.T, conn net.Conn, size int, wait time.Duration) (string, error) {
	t.Helper()
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(wait)))
	buf := make([]byte, size)
	n, err := io.ReadFull(conn, buf)
	return string(buf[:n]), err
}

func expect(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	got, err := read(t, conn, len(want), patience)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func expectQuiet(t *testing.T, conns ...net.Conn) {
	t.Helper()
	for _, conn := range conns {
		_, err := read(t, conn, 1, quiet)
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	}
}

func expectClosed(t *testing.T, conns ...net.Conn) {
	t.Helper()
	for _, conn := range conns {
		_, err := read(t, conn, 1, patience)
		require.Error(t, err)
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	}
}

func TestCutClosesOldAndNewConnections(t *testing.T) {
	r := newRig(t)
	client, server := r.connect()
	r.Cut()
	expectClosed(t, client, server, r.dial())
	r.Restore()
	r.connect()
}

func TestSilenceLosesBytesAndKeepsConnectionsUntilItEnds(t *testing.T) {
	r := newRig(t)
	client, server := r.connect()
	r.Silence()
	late := r.dial()
	send(t, client, "request")
	send(t, server, "reply")
	send(t, late, "request")
	expectQuiet(t, client, server, late)
	r.Restore()
	expectClosed(t, client, server)
}

func TestSilenceHidesAHangUp(t *testing.T) {
	r := newRig(t)
	client, server := r.connect()
	r.Silence()
	require.NoError(t, server.Close())
	expectQuiet(t, client)
}

func TestLoseRepliesDeliversOnlyTheRequest(t *testing.T) {
	r := newRig(t)
	client, server := r.connect()
	r.LoseReplies()
	send(t, client, "request")
	expect(t, server, "request")
	send(t, server, "reply")
	expectClosed(t, client, server)
}

func TestHoldDeliversOnRestore(t *testing.T) {
	r := newRig(t)
	client, server := r.connect()
	r.Hold()
	send(t, client, "request")
	send(t, server, "reply")
	expectQuiet(t, client, server)
	r.Restore()
	expect(t, server, "request")
	expect(t, client, "reply")
}

func TestHoldDeliversARequestWhoseSenderGaveUp(t *testing.T) {
	r := newRig(t)
	r.Hold()
	client := r.dial()
	send(t, client, "request")
	require.NoError(t, client.Close())
	r.Restore()
	server := r.accept()
	expect(t, server, "request")
	expectClosed(t, server)
}

func TestCloseEndsHeldConnections(t *testing.T) {
	r := newRig(t)
	client, server := r.connect()
	r.Hold()
	send(t, client, "request")
	r.Close()
	expectClosed(t, client, server)
}
