package faultproxy

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"
)

type direction int

const (
	requests direction = iota
	replies
)

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		if p.closed || p.mode == cut {
			_ = client.Close()
		} else {
			era := p.era
			p.conns[client] = struct{}{}
			p.running.Go(func() { p.serve(era, client) })
		}
		p.mu.Unlock()
	}
}

// serve connects client to the target and forwards until both have finished.
func (p *Proxy) serve(era context.Context, client net.Conn) {
	defer p.release(client)
	if !p.mayPass(era, requests) {
		return
	}
	server, err := new(net.Dialer).DialContext(era, "tcp", *p.target.Load())
	if err != nil {
		return
	}
	defer p.release(server)
	if !p.track(era, server) {
		return
	}
	var both sync.WaitGroup
	both.Go(func() { p.forward(era, requests, client, server) })
	both.Go(func() { p.forward(era, replies, server, client) })
	both.Wait()
}

// forward copies one direction. The end of the stream waits its turn like any
// byte, and leaves the other direction open.
func (p *Proxy) forward(era context.Context, dir direction, from, to net.Conn) {
	buf := make([]byte, 32<<10)
	var late chan struct{} // closed once the delayed bytes have been written
	for {
		n, readErr := from.Read(buf)
		if !p.mayPass(era, dir) {
			_ = from.Close()
			_ = to.Close()
			return
		}
		if delay := time.Duration(p.delay.Load()); dir == replies && delay > 0 && readErr == nil {
			late = p.writeLater(to, slices.Clone(buf[:n]), delay, late)
			continue
		}
		if late != nil {
			<-late
		}
		if _, err := to.Write(buf[:n]); err != nil || readErr != nil {
			_ = to.(*net.TCPConn).CloseWrite()
			return
		}
	}
}

// writeLater writes after the delay, and after the earlier write if there is one.
func (p *Proxy) writeLater(to net.Conn, data []byte, delay time.Duration, earlier chan struct{}) chan struct{} {
	written := make(chan struct{})
	p.running.Go(func() {
		defer close(written)
		time.Sleep(delay)
		if earlier != nil {
			<-earlier
		}
		_, _ = to.Write(data) // the other direction finds out that the client has gone
	})
	return written
}

// mayPass waits while the mode keeps bytes back, then reports whether they are
// to be delivered.
func (p *Proxy) mayPass(era context.Context, dir direction) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for era.Err() == nil && (p.mode == holding || p.mode == silent) {
		p.changed.Wait()
	}
	return era.Err() == nil && (dir == requests || p.mode != losingReplies)
}

// track lists conn for dropAll, unless its era has ended already.
func (p *Proxy) track(era context.Context, conn net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if era.Err() != nil {
		return false
	}
	p.conns[conn] = struct{}{}
	return true
}

func (p *Proxy) release(conn net.Conn) {
	_ = conn.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, conn)
}
