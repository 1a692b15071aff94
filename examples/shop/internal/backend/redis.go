// Package backend opens the servers that the shop runs on: the ones named by
// its flags, or embedded ones. None of its errors holds a password.
package backend

import (
	"context"
	"fmt"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/internal/cli/redisflag"
	"github.com/shopcache/shopcache/internal/testkit/miniserver"
)

// Redis is a server, Sentinel group or Cluster, and the clients opened on it.
type Redis struct {
	// Label names it for people.
	Label string

	address  string
	embedded *miniserver.Server
	clients  []rueidis.Client
}

// OpenRedis checks that address can be used, or starts miniredis if it is empty.
func OpenRedis(ctx context.Context, address string) (*Redis, error) {
	if address == "" {
		server, err := miniserver.Start()
		if err != nil {
			return nil, fmt.Errorf("start miniredis: %w", err)
		}
		return &Redis{Label: "miniredis in this process", address: server.Addr(), embedded: server}, nil
	}
	client, err := redisflag.Connect(ctx, address)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return &Redis{Label: redisflag.Label(client), address: address}, nil
}

// Embedded reports whether the server runs inside this process.
func (r *Redis) Embedded() bool { return r.embedded != nil }

// Connect opens a client, which lasts until Close.
func (r *Redis) Connect() (rueidis.Client, error) {
	client, err := shopcache.Connect(r.address)
	if err != nil {
		return nil, err
	}
	r.clients = append(r.clients, client)
	return client, nil
}

// Close closes the clients and stops an embedded server.
func (r *Redis) Close() {
	for _, client := range r.clients {
		client.Close()
	}
	r.clients = nil
	if r.embedded != nil {
		r.embedded.Close()
	}
}
