package shard

import (
	"context"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// send is the one way to Redis: every command of a store passes through it. A
// success counts once so many replicas have it.
func (f *Finder) send(ctx context.Context, replicas int, commands ...command.Command) []rueidis.RedisResult {
	return command.SendReplicated(ctx, f.client, replicas, commands...)
}

const shardsPerPrimary = 4

// defaultShards returns the number of shards that suits the deployment.
func (f *Finder) defaultShards(ctx context.Context) (int, error) {
	if f.client.Mode() != rueidis.ClientModeCluster {
		return 1, nil
	}
	layout, err := topology.Read(ctx, f.client, f.Service)
	if err != nil {
		return 0, fault.Unavailable(err)
	}
	return min(shardsPerPrimary*len(layout), record.MaxShards), nil
}
