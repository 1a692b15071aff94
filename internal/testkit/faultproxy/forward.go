package faultproxy

import (
	"context"
	"net"
	"sync"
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
	for {
		n, readErr := from.Read(buf)
		if !p.mayPass(era, dir) {
			_ = from.Close()
			_ = to.Close()
			return
		}
		if _, err := to.Write(buf[:n]); err != nil || readErr != nil {
			_ = to.(*net.TCPConn).CloseWrite()
			return
		}
	}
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
