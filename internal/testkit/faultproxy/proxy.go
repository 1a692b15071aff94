// Package faultproxy is a TCP proxy that breaks on demand, to test what a
// client does on a bad network.
//
// A proxy is in one mode at a time, and any mode may follow any other. A mode
// applies to all bytes that are sent after the call that sets it has returned.
package faultproxy

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

type mode int

const (
	passing mode = iota
	cut
	silent
	losingReplies
	holding
)

// Proxy forwards connections from a loopback port to one target. It is safe for
// concurrent use.
type Proxy struct {
	target   atomic.Pointer[string]
	delay    atomic.Int64
	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond // the mode has changed, or the connections were dropped
	mode    mode
	closed  bool
	// era is the context of the open connections. endEra drops them all.
	era    context.Context
	endEra context.CancelFunc
	conns  map[net.Conn]struct{}
}

// Start starts a proxy for target, a host:port, on a free loopback port.
func Start(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start a proxy for %s: %w", target, err)
	}
	p := &Proxy{listener: listener, conns: map[net.Conn]struct{}{}}
	p.Retarget(target)
	p.changed = sync.NewCond(&p.mu)
	p.era, p.endEra = context.WithCancel(context.Background())
	p.running.Go(p.accept)
	return p, nil
}

// Addr returns the host:port to connect to in place of the target.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Retarget sends new connections elsewhere, as when a name or an address moves to
// another server. Open ones stay where they are.
func (p *Proxy) Retarget(target string) { p.target.Store(&target) }

// Cut closes all connections, and closes new ones as soon as they arrive. The
// proxy keeps its port, so that nothing else can take it meanwhile.
func (p *Proxy) Cut() { p.set(cut) }

// Silence lets nothing pass in either direction, not even the closing of a
// connection. New connections are accepted and just as silent. When the silence
// ends, all connections are closed, and what was sent during it is lost.
func (p *Proxy) Silence() { p.set(silent) }

// LoseReplies lets requests reach the target. As soon as the target sends
// anything, the proxy drops it and closes that connection.
func (p *Proxy) LoseReplies() { p.set(losingReplies) }

// Hold keeps bytes back in both directions until Restore delivers them, even
// those whose sender has hung up since.
func (p *Proxy) Hold() { p.set(holding) }

// Delay adds d to each round trip, in any mode, until it is set to zero.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// Restore makes the proxy forward everything again.
func (p *Proxy) Restore() { p.set(passing) }

// Close closes the port and all connections, and waits for the proxy's
// goroutines. It may be called again.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.mu.Lock()
	p.closed = true
	p.dropAll()
	p.mu.Unlock()
	p.running.Wait()
}

func (p *Proxy) set(next mode) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if next == cut || (p.mode == silent && next != silent) {
		p.dropAll()
	}
	p.mode = next
	p.changed.Broadcast()
}

// dropAll closes every open connection. The caller holds mu.
func (p *Proxy) dropAll() {
	p.endEra()
	for conn := range p.conns {
		_ = conn.Close()
	}
	clear(p.conns)
	p.era, p.endEra = context.WithCancel(context.Background())
	p.changed.Broadcast()
}
