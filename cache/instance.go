package cache

import (
	"context"
	"errors"
	"time"

	"github.com/redis/rueidis"
	"go.opentelemetry.io/otel/metric"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/invalidation"
	"github.com/shopcache/shopcache/cache/internal/peers"
	"github.com/shopcache/shopcache/cache/internal/region"
	"github.com/shopcache/shopcache/cache/internal/remote"
	"github.com/shopcache/shopcache/cache/internal/report"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
)

// instance is what a Loader and an Invalidator both are: one process's part in a
// cache, with its way to Redis and its end of the invalidations.
type instance struct {
	svc    *service.Service
	keys   entry.Keyspace
	report *report.Reporter
	redis  *remote.Redis
	bus    *invalidation.Bus
	peer   *peers.Peer

	regions *region.Regions // nil without any
}

// newInstance takes a completed config. The caller starts it.
func newInstance(client rueidis.Client, cfg InvalidatorConfig) *instance {
	return assemble(service.New(), client, cfg, report.New(cfg.Logger, cfg.Name), cfg.Filter)
}

func assemble(svc *service.Service, client rueidis.Client, cfg InvalidatorConfig, reporter *report.Reporter, filter invalidation.Filter) *instance {
	in := &instance{svc: svc, keys: entry.NewKeyspace(cfg.Name), report: reporter}
	in.peer = peers.New(svc, peers.Config{
		Client: client, Name: cfg.Name, Timeout: cfg.RedisTimeout, MinReplicas: cfg.MinReplicas, Report: reporter,
		Filter: filter, Again: cfg.InvalidateAgain,
		OpenRegions: func(home *remote.Redis) *region.Regions {
			in.redis = home
			return in.openRegions(cfg)
		},
	})
	in.bus, in.regions = in.peer.Bus, in.peer.Regions
	in.peer.Needs = in.needs(cfg)
	return in
}

// start tells the receiver of invalidations from now on, and joins the roll.
func (in *instance) start(receiver invalidation.Receiver) {
	in.bus.Start(receiver)
	in.redis.Enrol(in.svc)
	in.peer.Join()
	in.svc.OnStop(in.peer.Leave)
}

// replicas returns nil for a nil client.
func (in *instance) replicas(client rueidis.Client, timeout time.Duration) *remote.Replicas {
	if client == nil {
		return nil
	}
	return remote.NewReplicas(in.svc, pipeline.Config{
		Client: client, ReadsReplicas: true, Timeout: timeout, Prefix: in.keys.Prefix(), Logger: in.report.Logger.With("client", "replicas"),
	})
}

// registerMetrics closes the instance if it fails.
func (in *instance) registerMetrics(provider metric.MeterProvider, name string, stats func() Stats) error {
	err := metrics.Register(in.svc, provider, metrics.Source[Stats]{
		Package: "cache", Name: name, Stats: stats, Describe: Stats.describe,
		Histograms: append(in.redis.Pipeline().Histograms(),
			in.report.Reads.As("read_duration", "Calls of Get and GetMany that went beyond process memory."),
			in.report.Loads.As("load_duration", "Calls of Load and LoadMany.")),
	})
	if err != nil {
		return errors.Join(errs.Wrap(ErrInvalid, err), in.bus.Close(nil))
	}
	return nil
}

// id returns the Redis key of a key that is spelled so.
func (in *instance) id(spelled string) (string, error) {
	if len(spelled) > maxKeyBytes {
		return "", invalid("the key has %d bytes; the limit is %d", len(spelled), maxKeyBytes)
	}
	return in.keys.ID(spelled), nil
}

// invalidate invalidates a batch of n keys, whose ids it gets by their index.
func (in *instance) invalidate(ctx context.Context, n int, idAt func(int) (string, error)) error {
	if !in.svc.Enter() {
		return ErrClosed
	}
	defer in.svc.Leave()
	ids, err := batchIDs(n, idAt)
	if err != nil {
		return err
	}
	return in.bus.Changed(ctx, ids)
}

func (in *instance) invalidatePrefix(ctx context.Context, prefix string) error {
	switch {
	case prefix == "":
		return invalid("the prefix is empty; Clear invalidates every key")
	case len(prefix) > maxKeyBytes:
		return invalid("the prefix has %d bytes; the limit is %d", len(prefix), maxKeyBytes)
	}
	return in.clear(ctx, prefix)
}

// clear invalidates the keys whose spelling starts with prefix.
func (in *instance) clear(ctx context.Context, prefix string) error {
	if !in.svc.Enter() {
		return ErrClosed
	}
	defer in.svc.Leave()
	return in.bus.Clear(ctx, in.keys.ID(prefix))
}
