// Package backend opens the servers that the shop runs on: the ones named by
// its flags, or embedded ones. None of its errors holds a password.
package backend

import (
	"context"
	"fmt"
	"strings"

	"github.com/redis/rueidis"

	redisaddress "github.com/shopcache/shopcache/internal/redis/address"
	"github.com/shopcache/shopcache/internal/testkit/miniserver"
)

// Redis is a server, Sentinel group or Cluster, and the clients opened on it.
type Redis struct {
	// Label names it for people.
	Label string

	option   rueidis.ClientOption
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
		return &Redis{Label: "miniredis in this process", option: server.ClientOption(), embedded: server}, nil
	}
	option, err := redisaddress.Parse(address)
	if err != nil {
		return nil, fmt.Errorf("-redis: %w", err)
	}
	r := &Redis{Label: "Redis at " + strings.Join(option.InitAddress, ","), option: option}
	defer r.Close() // only the probe's client
	client, err := r.Connect()
	if err != nil {
		return nil, err
	}
	// A Sentinel takes the connection and has no keys.
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := client.Do(ctx, client.B().Exists().Key("cache:"+shopName+".prices:1").Build()).Error(); err != nil {
		if strings.Contains(err.Error(), "unknown command") {
			return nil, fmt.Errorf("cannot use %s: it stores no keys; for a Sentinel, add ?master_set=NAME", r.Label)
		}
		return nil, fmt.Errorf("cannot use %s: %w", r.Label, err)
	}
	return r, nil
}

// Embedded reports whether the server runs inside this process.
func (r *Redis) Embedded() bool { return r.embedded != nil }

// Connect opens a client, which lasts until Close.
func (r *Redis) Connect() (rueidis.Client, error) {
	client, err := rueidis.NewClient(r.option)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %s: %s", r.Label, redisaddress.Redact(r.option, err.Error()))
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
