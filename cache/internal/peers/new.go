package peers

import (
	"context"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/invalidation"
	"github.com/shopcache/shopcache/cache/internal/region"
	"github.com/shopcache/shopcache/cache/internal/remote"
	"github.com/shopcache/shopcache/cache/internal/report"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/service"
)

// Config describes a Peer. The last three fields are optional.
type Config struct {
	Client      rueidis.Client
	Name        string
	Timeout     time.Duration
	MinReplicas int
	Report      *report.Reporter

	Filter      invalidation.Filter
	Again       time.Duration
	OpenRegions func(home *remote.Redis) *region.Regions
}

// New joins a way to Redis and a Bus. The caller starts the Bus, and then enrols.
func New(owner *service.Service, cfg Config) *Peer {
	p := &Peer{Service: owner, Keys: entry.NewKeyspace(cfg.Name)}
	p.Redis = remote.New(owner, p.Keys, pipeline.Config{
		Client: cfg.Client, Timeout: cfg.Timeout, Prefix: p.Keys.Prefix(), Logger: cfg.Report.Logger, MinReplicas: cfg.MinReplicas,
		WatchesPace: true,
		Roll: &roll.Config{
			Mend:     func(ctx context.Context, loss roll.Loss) error { return p.Bus.Mend(ctx, loss) },
			Remember: remote.Remember, Dozes: true, Vouches: true,
		},
	})
	if cfg.OpenRegions != nil {
		p.Regions = cfg.OpenRegions(p.Redis)
	}
	p.Bus = invalidation.New(owner, invalidation.Config{
		Name: cfg.Name, Keys: p.Keys, Redis: p.Redis, Report: cfg.Report, Filter: cfg.Filter, Again: cfg.Again, Abroad: p.Regions,
	})
	return p
}
