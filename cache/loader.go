package cache

import (
	"errors"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/internal/budget"
	"github.com/shopcache/shopcache/cache/internal/coding"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/fetch"
	"github.com/shopcache/shopcache/cache/internal/local"
	"github.com/shopcache/shopcache/cache/internal/spans"
	"github.com/shopcache/shopcache/cache/internal/verify"
	"github.com/shopcache/shopcache/internal/counter"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/settings"
)

// Loader reads rows of one kind through process memory and Redis. It is safe
// for concurrent use. Make one per kind of row, and keep it until shutdown.
type Loader[K comparable, V any] struct {
	memory    local.Copies[K, V]
	plainHits bool    // a local hit has nothing to record, log, trace, copy or spell
	audited   lottery // picks the hits for the auditor
	localHits *counter.Striped
	custody   custody[K, V]

	cfg      Config[K, V]
	spell    func(K) (string, error)
	instance *instance
	coder    *coding.Coder
	fetcher  *fetch.Fetcher
	auditor  *verify.Auditor // nil without CheckShare
	tracer   *spans.Tracer   // nil without a TracerProvider
}

// New checks the config and returns a Loader. It does not wait for Redis.
func New[K comparable, V any](client rueidis.Client, cfg Config[K, V]) (*Loader[K, V], error) {
	if client == nil {
		return nil, errs.Wrap(ErrInvalid, settings.ErrNoClient)
	}
	spell, err := speller(cfg.Key)
	if err = errors.Join(cfg.complete(), err); err != nil {
		return nil, errs.Wrap(ErrInvalid, err)
	}
	memory, private, err := newLocal(local.Bound{Entries: cfg.LocalSize, Bytes: cfg.LocalBytes})
	if err != nil {
		return nil, invalid("LocalSize: %w", err)
	}

	in := newInstance(client, cfg.shared())
	l := &Loader[K, V]{
		memory:    local.NewCopies[K, V](memory),
		localHits: &in.report.Counts.LocalHits,
		custody:   newCustody[K](cfg.Clone, cfg.SharedValues),
		cfg:       cfg,
		spell:     spell,
		instance:  in,
		tracer:    spans.New(cfg.TracerProvider, cfg.Name),
	}
	l.plainHits = cfg.HotKeys == nil && cfg.Logger == nil && l.tracer == nil && l.custody.copyOut == nil && !l.custody.keysCanChange
	l.coder = l.newCoder(private)
	fleet := budget.New(in.svc, in.redis.Pipeline(), in.keys, cfg.MaxFleetLoads, in.report.Logger)
	l.fetcher = fetch.New(in.svc, fetch.Config{
		Keys: in.keys, Memory: memory, Redis: in.redis, Bus: in.bus, Coder: l.coder, Report: in.report,
		Replicas: in.replicas(cfg.ReplicaClient, cfg.RedisTimeout),
		Source: fetch.Source{
			Name: cfg.Name, Load: l.loadRows, Batches: cfg.LoadMany != nil,
			MaxLoads: cfg.MaxLoads, Fleet: fleet, Timeout: cfg.LoadTimeout, Window: cfg.BatchWindow, Tracer: l.tracer,
		},
		Keep:     l.memory.Put,
		Checker:  in.checker(client, cfg.shared()),
		Fallback: l.earlyFallback(), SoftTimeout: cfg.SoftTimeout,
		Filter: cfg.Filter, HotKeys: cfg.HotKeys, LocalHotOnly: cfg.LocalHotOnly, RedisTimeout: cfg.RedisTimeout,
	})
	in.svc.OnStop(private.Close)
	in.start(l.fetcher)
	l.startAuditor()
	if err := in.registerMetrics(cfg.MeterProvider, cfg.Name, l.Stats); err != nil {
		return nil, err
	}
	return l, nil
}

// newLocal bounds private rows like the copies, with which they share their values. They
// are not turned off with the copies, since every read of one has been checked in Redis.
func newLocal(bound local.Bound) (*local.Memory, *local.Private, error) {
	memory, err := local.New(bound)
	if err != nil {
		return nil, nil, err
	}
	if bound.Entries < 0 {
		bound.Entries = defaultLocalSize
	}
	private, err := local.NewPrivate(bound)
	return memory, private, err
}

func (l *Loader[K, V]) newCoder(private *local.Private) *coding.Coder {
	cfg := &l.cfg
	coder := &coding.Coder{
		Lifetimes: coding.Lifetimes{
			TTL: cfg.TTL, MaxTTL: cfg.MaxTTL, NotFoundTTL: cfg.NotFoundTTL, LocalTTL: cfg.LocalTTL, Jitter: cfg.Jitter,
			StaleWhileRevalidate: cfg.StaleWhileRevalidate, StaleIfError: cfg.StaleIfError,
		},
		Codec: newFidelity(cfg.Codec), Borrows: borrows(cfg.Codec), Encoding: encodingOf(cfg.Schema, cfg.Codec),
		CompressAbove: cfg.CompressAbove, MaxValueSize: cfg.MaxValueSize, Private: private, Report: l.instance.report,
	}
	if cfg.TTLFor != nil {
		coder.TTLFor = func(key, value any) time.Duration {
			return cfg.TTLFor(unbox[K](key), l.custody.give(unbox[V](value)))
		}
	}
	if cfg.Tags != nil {
		coder.Encoding = entry.Tagged(coder.Encoding)
		coder.Tags = func(key, value any) []string { return cfg.Tags(unbox[K](key), l.custody.give(unbox[V](value))) }
	}
	return coder
}

// Close lets running loads and writes finish and delivers pending
// invalidations, within five seconds in all, and stops the Loader's goroutines.
// It returns ErrPending if invalidations were left undelivered, or had to be
// repeated sooner than InvalidateAgain. The clients, the Filter and HotKeys stay
// open. Later calls return ErrClosed, and a second Close returns nil.
func (l *Loader[K, V]) Close() error {
	return l.instance.bus.Close(l.memory.Close)
}
