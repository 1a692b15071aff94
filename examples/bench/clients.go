package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// patience bounds waits that end within milliseconds on a quiet machine, so that
// a busy one gives slow figures and not a failed run.
const patience = 30 * time.Second

// go-redis would log each dial of the servers that rows kill.
func init() { logging.Disable() }

// rueidisOption is rueidis's defaults.
func rueidisOption(addr string) rueidis.ClientOption {
	return rueidis.ClientOption{InitAddress: []string{addr}}
}

// newRueidis returns a client that lasts for the turn.
func newRueidis(t *harness.Turn) (rueidis.Client, error) {
	return connect(t, rueidisOption(t.Addr()))
}

// connect is newRueidis for any server.
func connect(t *harness.Turn, option rueidis.ClientOption) (rueidis.Client, error) {
	client, err := rueidis.NewClient(option)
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

// launchRedis starts a server for a turn that cannot use the common one.
func launchRedis(t *harness.Turn, args ...string) (*redistest.Server, error) {
	server, err := redistest.Launch(redistest.Single, args...)
	if err != nil {
		return nil, err
	}
	closeWithTurn(t, server.Close)
	return server, nil
}

// redisInfo holds the fields of one server's INFO.
type redisInfo map[string]string

func readInfo(ctx context.Context, node rueidis.Client) (redisInfo, error) {
	text, err := node.Do(ctx, node.B().Info().Section("all").Build()).ToString()
	if err != nil {
		return nil, fmt.Errorf("ask Redis for its INFO: %w", err)
	}
	info := redisInfo{}
	for line := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(line, ":")
		info[name] = value
		for part := range strings.SplitSeq(value, ",") {
			if key, value, found := strings.Cut(part, "="); found {
				info[name+"."+key] = value
			}
		}
	}
	return info, nil
}

// number returns a field such as "used_memory", or a part of one such as
// "cmdstat_get.calls". Redis leaves out commands that have not run, so an absent one is 0.
func (i redisInfo) number(name string) float64 {
	value, _ := strconv.ParseFloat(i[name], 64)
	return value
}

func closeWithTurn(t *harness.Turn, closer func()) {
	t.Cleanup(func() error {
		closer()
		return nil
	})
}
