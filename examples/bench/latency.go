package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/redis/rueidis"
)

// withLatency makes all that a client sends arrive so much later.
func withLatency(option rueidis.ClientOption, latency time.Duration) rueidis.ClientOption {
	if latency == 0 {
		return option
	}
	option.DialCtxFn = func(ctx context.Context, addr string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, "tcp", addr)
		if err != nil {
			return nil, err
		}
		far := &farConn{Conn: conn, latency: latency, onTheWay: make(chan packet, 1024)}
		far.open, far.end = context.WithCancel(context.WithoutCancel(ctx))
		go far.deliver()
		return far, nil
	}
	return option
}

// A farConn delays each write by itself, so that several can be on their way at once.
type farConn struct {
	net.Conn
	latency  time.Duration
	onTheWay chan packet
	open     context.Context
	end      context.CancelFunc
}

type packet struct {
	data []byte
	due  time.Time
}

func (c *farConn) Write(data []byte) (int, error) {
	if c.open.Err() != nil { // rueidis ends its writer by a write that must fail
		return 0, net.ErrClosed
	}
	select {
	case c.onTheWay <- packet{bytes.Clone(data), time.Now().Add(c.latency)}:
		return len(data), nil
	case <-c.open.Done():
		return 0, net.ErrClosed
	}
}

func (c *farConn) Close() error {
	c.end()
	return c.Conn.Close()
}

func (c *farConn) deliver() {
	defer c.end()
	for {
		select {
		case p := <-c.onTheWay:
			time.Sleep(time.Until(p.due))
			if _, err := c.Conn.Write(p.data); err != nil {
				return
			}
		case <-c.open.Done():
			return
		}
	}
}
