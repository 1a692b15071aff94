package main

import (
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/bench/harness"
)

// patience bounds waits that end within milliseconds on a quiet machine, so that
// a busy one gives slow figures and not a failed run.
const patience = 30 * time.Second

// rueidisOption is rueidis's defaults.
func rueidisOption(addr string) rueidis.ClientOption {
	return rueidis.ClientOption{InitAddress: []string{addr}}
}

// newRueidis returns a client that lasts for the turn.
func newRueidis(t *harness.Turn) (rueidis.Client, error) {
	client, err := rueidis.NewClient(rueidisOption(t.Addr()))
	if err != nil {
		return nil, fmt.Errorf("connect to Redis: %w", err)
	}
	closeWithTurn(t, client.Close)
	return client, nil
}

// newGoRedis returns a client that lasts for the turn. Its pool has a connection
// for each goroutine: the default of ten per core would make them queue.
func newGoRedis(t *harness.Turn, goroutines int) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: t.Addr(), PoolSize: goroutines})
	t.Cleanup(client.Close)
	return client
}

func closeWithTurn(t *harness.Turn, closer func()) {
	t.Cleanup(func() error {
		closer()
		return nil
	})
}
