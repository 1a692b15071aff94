package bloom

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/outpost"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
)

// Filter is a Bloom filter. It is safe for concurrent use.
type Filter struct {
	memory   memory
	counters counters

	cfg      Config
	geometry geometry // of the generations that this Filter builds
	logger   *slog.Logger
	redis    *remote       // nil without a client
	turn     chan struct{} // has an element during a Rebuild
	retry    service.Signal

	svc *service.Service
	door
}

// New checks the config and returns a Filter. It does not wait for Redis, and says
// "maybe" until it has a copy of a Rebuild's result. With a nil client the filter
// belongs to this process alone.
func New(client rueidis.Client, cfg Config) (*Filter, error) {
	shape, err := cfg.complete(client != nil)
	if err != nil {
		return nil, errs.Wrap(ErrInvalid, err)
	}
	f := newFilter(service.New(), cfg, shape)
	source := metrics.Source[Stats]{Package: "bloom", Name: cfg.Name, Stats: f.Stats, Describe: Stats.describe}
	if client != nil {
		f.connect(client)
		source.Histograms = f.redis.Histograms()
	}
	if err := metrics.Register(f.svc, cfg.MeterProvider, source); err != nil {
		_ = f.svc.Close(service.Shutdown{}) // it has no step that can fail
		return nil, errs.Wrap(ErrInvalid, err)
	}
	if client == nil {
		return f, nil
	}

	f.redis.subscriber = f.redis.Link().Subscribe(f.svc, link.Listener{
		Prefix: "bloom:" + cfg.Name + ":", Channel: f.redis.keys.channel(), Logger: f.logger,
		OnMessage: f.memory.hear, OnState: func(state link.State) { f.memory.listen(state == link.Live) },
	})
	f.svc.Go(f.follow)
	f.redis.Enrol()
	return f, nil
}

func newFilter(svc *service.Service, cfg Config, shape geometry) *Filter {
	f := &Filter{
		svc: svc, cfg: cfg, geometry: shape, logger: settings.Logger(cfg.Logger, "bloom", cfg.Name),
		turn: make(chan struct{}, 1), retry: service.NewSignal(),
		memory: memory{heard: unknown, unconfirmed: map[*addition]bool{}, doubted: service.NewSignal()},
	}
	f.door = outpost.DoorTo(opener{f})
	return f
}

// connect makes the Filter able to add to Redis, once it has enrolled.
func (f *Filter) connect(client rueidis.Client) {
	cfg := &f.cfg
	f.redis = &remote{keys: newKeyspace(cfg.Name), logger: f.logger, Pipeline: pipeline.New(f.svc, pipeline.Config{
		// Heartbeats go through every primary, so their keys must not have the filter's tag.
		Client: client, Timeout: cfg.RedisTimeout, Prefix: "bloom:" + cfg.Name + ":", Logger: f.logger, NoBreaker: true,
		MinReplicas: cfg.MinReplicas, Roll: &roll.Config{Mend: f.mend, Remember: remember, Dozes: true},
	})}
	f.redis.known.Store(&header{})
	trouble := &service.Trouble{Logger: f.logger, Begins: "adds are pending", Ends: "pending adds are being delivered"}
	f.svc.Retry(f.retry, trouble, f.memory.hasPending, f.deliver)
}

// MayContain returns false only if the key is surely absent. It answers from
// memory, takes no lock and allocates nothing.
func (f *Filter) MayContain(_ context.Context, key string) bool {
	set := f.memory.serving.Load()
	if set == nil || set.has(hashOf(key)) || f.memory.lapsed() {
		return true
	}
	f.counters.refused.Inc()
	return false
}

// Ready reports whether the filter is able to say "absent".
func (f *Filter) Ready() bool { return f.memory.serving.Load() != nil && !f.memory.lapsed() }

// Close ends running Rebuilds and delivers pending Adds, within five seconds in all,
// and stops the Filter's goroutines. It returns ErrPending if Adds were left
// undelivered; only a Rebuild makes up for them. The client stays open. Afterwards
// MayContain is always true, other calls return ErrClosed, and Close returns nil.
func (f *Filter) Close() error {
	return f.svc.Close(service.Shutdown{Begin: f.memory.close, Finish: func(ctx context.Context, _ int) error {
		service.Until(ctx, func() bool { return !f.memory.hasPending() })
		if keys := f.memory.undelivered(); keys > 0 {
			return fmt.Errorf("%w: %s closed with %d keys undelivered", ErrPending, f.cfg.Name, keys)
		}
		return nil
	}})
}
