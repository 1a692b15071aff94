// Package redisflag opens the Redis that a program's -redis flag names.
package redisflag

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache"
)

const answerWithin = 5 * time.Second

// Connect is shopcache.Connect for a program that cannot start while Redis is down.
func Connect(ctx context.Context, address string) (rueidis.Client, error) {
	client, err := shopcache.Connect(address)
	if err != nil {
		return nil, fmt.Errorf("-redis: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	// Any reply will do, even a refusal.
	if err := client.Do(ctx, client.B().Ping().Build()).NonRedisError(); err != nil {
		defer client.Close()
		return nil, fmt.Errorf("-redis: connecting to %s: %w", Label(client), err)
	}
	return client, nil
}

// Label names the client's servers for people.
func Label(client rueidis.Client) string {
	return "Redis at " + strings.Join(slices.Sorted(maps.Keys(client.Nodes())), ",")
}
