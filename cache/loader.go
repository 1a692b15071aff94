package cache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/internal/token"
)

// Loader reads rows of one kind through process memory and Redis. It is safe
// for concurrent use. Make one per kind of row, and keep it until shutdown.
type Loader[K comparable, V any] struct {
	local     *local[K, V]
	plainHits bool // a local hit has nothing to record, log, copy or spell
	counters  counters
	custody   custody[K, V]

	cfg        Config[K, V]
	keys       keyspace
	spell      func(K) (string, error)
	logger     *slog.Logger
	alarms     *alarms
	fidelity   fidelity[V]
	private    private[V]
	redis      remote
	replicas   *replicas // nil without ReplicaClient
	subscriber *link.Subscriber

	filtered *outcome[V] // of every read that the filter answers

	flights   flights[K, V]
	leases    leases
	refreshes refreshes
	pending   pending
	repeats   repeats
	places    chan struct{} // one element for each running load

	svc *service.Service
}

// New checks the config and returns a Loader. It does not wait for Redis.
func New[K comparable, V any](client rueidis.Client, cfg Config[K, V]) (*Loader[K, V], error) {
	return newLoader(client, cfg, cfg.Name)
}

// newLoader reports its metrics under the given name.
func newLoader[K comparable, V any](client rueidis.Client, cfg Config[K, V], reportAs string) (*Loader[K, V], error) {
	if client == nil {
		return nil, invalid("%w", settings.ErrNoClient)
	}
	spell, err := speller(cfg.Key)
	if err = errors.Join(cfg.complete(), err); err != nil {
		return nil, invalid("%w", err)
	}
	level, err := newLocal[K, V](cfg.LocalSize, cfg.LocalBytes)
	if err != nil {
		return nil, invalid("LocalSize: %w", err)
	}

	unshared, err := newPrivate[V](cfg.LocalSize, cfg.LocalBytes)
	if err != nil {
		return nil, invalid("LocalSize: %w", err)
	}
	copies := newCustody[K](cfg.Clone, cfg.SharedValues)
	if ttlFor := cfg.TTLFor; ttlFor != nil {
		cfg.TTLFor = func(key K, value V) time.Duration { return ttlFor(key, copies.give(value)) }
	}

	keys, logger := newKeyspace(cfg.Name), settings.Logger(cfg.Logger, "cache", cfg.Name)
	l := &Loader[K, V]{
		local:     level,
		plainHits: cfg.HotKeys == nil && cfg.Logger == nil && copies.copyOut == nil && !copies.keysCanChange,
		custody:   copies,
		private:   unshared,
		fidelity:  newFidelity(cfg.Codec),
		cfg:       cfg,
		keys:      keys,
		spell:     spell,
		logger:    logger,
		alarms:    newAlarms(logger),
		flights:   flights[K, V]{open: map[flightKey]*flight[K, V]{}, writing: map[string]int{}, recent: &recent[K]{skip: len(keys.prefix)}},
		leases:    leases{held: map[string]heldLease{}},
		refreshes: refreshes{ids: map[string]bool{}},
		pending:   pending{ids: map[string]uint64{}, clears: map[string]*pendingClear{}, all: keys.prefix, added: service.NewSignal()},
		repeats:   repeats{delay: cfg.InvalidateAgain, all: keys.prefix, changed: service.NewSignal()},
		places:    make(chan struct{}, cfg.MaxLoads),

		filtered: &outcome[V]{copy: &localCopy[V]{}, origin: fromFilter},
		svc:      service.New(),
	}
	l.start(client)
	err = metrics.Register(l.svc, cfg.MeterProvider, metrics.Source[Stats]{
		Package: "cache", Name: reportAs, Stats: l.Stats, Describe: Stats.describe,
	})
	if err != nil {
		return nil, errors.Join(invalid("%w", err), l.Close())
	}
	return l, nil
}

func (l *Loader[K, V]) start(client rueidis.Client) {
	lanes := pipeline.Config{Client: client, Timeout: l.cfg.RedisTimeout, Prefix: l.keys.prefix, Logger: l.logger}
	l.redis = remote{
		Pipeline: pipeline.New(l.svc, lanes),
		channel:  l.keys.channel(),
		origin:   token.New(),
		encoding: encodingOf(l.cfg.Schema, l.cfg.Codec),
	}
	l.redis.clock = l.redis.Link().RedisTime
	l.subscriber = l.redis.Link().Subscribe(l.svc, link.Listener{
		Channel: l.redis.channel, Prefix: l.keys.prefix, OnMessage: l.onMessage, OnState: l.onState, Logger: l.logger,
	})
	l.svc.Go(func() { l.leases.run(l.svc.Stopping, l.redis) })
	l.svc.Go(func() { l.retryPending(l.svc.Stopping) })
	if l.cfg.InvalidateAgain > 0 {
		l.svc.Go(func() { l.sendRepeats(l.svc.Stopping) })
	}
	if l.cfg.ReplicaClient != nil {
		lanes.ReadsReplicas = true
		lanes.Client, lanes.Logger = l.cfg.ReplicaClient, l.logger.With("client", "replicas")
		l.replicas = newReplicas(l.svc, lanes)
	}
}

// admit says why a read cannot go beyond the local level. Just after New it
// waits for the first heartbeat, which sets the clock and lets copies be kept.
func (l *Loader[K, V]) admit(ctx context.Context) error {
	if l.subscriber.State() == link.Starting {
		select {
		case <-l.subscriber.Settled():
		case <-time.After(l.cfg.RedisTimeout - time.Since(l.local.started)):
		case <-l.svc.Closing.Done():
		case <-ctx.Done():
		}
	}
	if l.svc.Closing.Err() != nil {
		return ErrClosed
	}
	return ctx.Err()
}

// Close lets running loads and writes finish and delivers pending
// invalidations, within five seconds in all, and stops the Loader's goroutines.
// It returns ErrPending if invalidations were left undelivered, or had to be
// repeated sooner than InvalidateAgain. The clients, the Filter and HotKeys stay
// open. Later calls return ErrClosed, and a second Close returns nil.
func (l *Loader[K, V]) Close() error {
	repeatBy := time.Now().Add(repeatsWithin)
	return l.svc.Close(service.Shutdown{
		Begin:  l.local.close,
		Finish: func(ctx context.Context, _ int) error { return l.finish(ctx, repeatBy) },
	})
}

func (l *Loader[K, V]) finish(ctx context.Context, repeatBy time.Time) error {
	defer l.private.close()
	early := l.repeats.hurry(repeatBy)
	// In this order: a repeat that fails is pending before it leaves the queue.
	service.Until(ctx, func() bool { return l.repeats.size() == 0 && !l.pending.some.Load() })

	switch keys, clearing := l.pending.size(); {
	case clearing:
		return fmt.Errorf("%w: %s closed with a Clear undelivered", ErrPending, l.cfg.Name)
	case keys > 0:
		return fmt.Errorf("%w: %s closed with %d keys undelivered", ErrPending, l.cfg.Name, keys)
	case early > 0 || l.repeats.size() > 0:
		return fmt.Errorf("%w: %s closed before %d repeats were due", ErrPending, l.cfg.Name, max(early, l.repeats.size()))
	}
	return nil
}
