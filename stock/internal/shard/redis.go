package shard

import (
	"context"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// connect opens the pipeline that carries every command of a store.
func (f *Finder) connect(client rueidis.Client, losses roll.Config) {
	f.clustered = client.Mode() == rueidis.ClientModeCluster
	f.Pipeline = pipeline.New(f.Service, pipeline.Config{
		Client: client, Timeout: f.Config.RedisTimeout, Prefix: record.StorePrefix(f.Config.Name), Logger: f.Config.Logger,
		NoBreaker: true, MinReplicas: f.Config.MinReplicas, Roll: &losses,
	})
	f.reads = Lane{pipeline: f.Pipeline}
	f.writes = Lane{pipeline: f.Pipeline, durable: true}
}

// Send runs a command at once, as Writes would. It is for a caller that has made its
// own batch, and ctx must have a deadline.
func (sh *Shard) Send(ctx context.Context, c command.Command) rueidis.RedisResult {
	return sh.finder.Pipeline.Send(ctx, sh.Writes.mark(c))[0]
}

const shardsPerPrimary = 4

// defaultShards returns the number of shards that suits the deployment.
func (f *Finder) defaultShards(ctx context.Context) (int, error) {
	if !f.clustered {
		return 1, nil
	}
	layout, err := f.Pipeline.Refresh(ctx)
	if err != nil {
		return 0, fault.Unavailable(err)
	}
	return min(shardsPerPrimary*len(layout), record.MaxShards), nil
}
