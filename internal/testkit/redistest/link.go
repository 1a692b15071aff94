package redistest

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/faultproxy"
)

// Link is the network between one client and the primaries. Other clients do
// not notice its faults, so it suits shared servers. [faultproxy.Proxy]
// describes the modes in full.
type Link struct {
	proxies []*faultproxy.Proxy // in the order of Server.Addrs
}

// Link returns a new client and the link that carries all its connections. Both
// are closed at the end of the test. The client has one connection to each
// primary, open already, so that a fault meets a command and not a handshake.
func (s *Server) Link(tb testing.TB) (rueidis.Client, *Link) {
	tb.Helper()
	addrs, link := s.Addrs(), &Link{}
	for _, addr := range addrs {
		proxy, err := faultproxy.Start(addr)
		require.NoError(tb, err)
		tb.Cleanup(proxy.Close)
		link.proxies = append(link.proxies, proxy)
	}
	option := s.ClientOption()
	option.PipelineMultiplex = -1
	option.DialCtxFn = func(ctx context.Context, addr string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
		i := slices.Index(addrs, addr)
		if i < 0 {
			return nil, fmt.Errorf("redistest: %s is not a node of this server", addr)
		}
		return Dial(ctx, link.proxies[i].Addr(), dialer, config)
	}
	client := connect(tb, option)
	// This runs before the client's Close, which would wait on a silent link.
	tb.Cleanup(link.Cut)
	for _, primary := range client.Nodes() {
		require.NoError(tb, primary.Do(context.Background(), primary.B().Ping().Build()).Error())
	}
	return client, link
}

// Node returns the part of the link that leads to primary i.
func (l *Link) Node(i int) *Link { return &Link{proxies: []*faultproxy.Proxy{l.proxies[i]}} }

// Cut closes the connections and turns new ones away.
func (l *Link) Cut() { l.each((*faultproxy.Proxy).Cut) }

// Silence leaves connections open and lets nothing pass. The next mode closes them.
func (l *Link) Silence() { l.each((*faultproxy.Proxy).Silence) }

// LoseReplies lets requests run, and closes a connection in place of its reply.
// A new connection loses the reply to its handshake, so only a command on a
// connection that is open already reaches the server.
func (l *Link) LoseReplies() { l.each((*faultproxy.Proxy).LoseReplies) }

// Hold keeps bytes back in both directions until Restore.
func (l *Link) Hold() { l.each((*faultproxy.Proxy).Hold) }

// Delay adds d to each round trip, until it is set to zero.
func (l *Link) Delay(d time.Duration) { l.each(func(p *faultproxy.Proxy) { p.Delay(d) }) }

// Restore ends the fault.
func (l *Link) Restore() { l.each((*faultproxy.Proxy).Restore) }

func (l *Link) each(set func(*faultproxy.Proxy)) {
	for _, proxy := range l.proxies {
		set(proxy)
	}
}
