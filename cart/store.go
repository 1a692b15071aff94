package cart

import (
	"context"
	"log/slog"
	"strconv"
	"sync"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/lifecycle"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/pipeline"
	"github.com/shopcache/shopcache/internal/settings"
)

// Store keeps the carts of one Name. It is safe for concurrent use, and any number
// of Stores, in any number of processes, can share a Name.
type Store struct {
	cfg      Config
	keys     *keyspace
	logger   *slog.Logger
	redis    *pipeline.Pipeline
	loading  *batch.Queue[string, Record]
	counters counters
	// The config, as the scripts take it.
	idleTTL, maxAge, maxQuantity, maxLines string

	work        lifecycle.Group // calls, which Close lets finish
	running     lifecycle.Group // goroutines, which it then stops
	stop        context.CancelFunc
	stopMetrics func()
	closeOnce   sync.Once
}

// New checks the config and returns a Store. It waits for neither Redis nor the database.
func New(client rueidis.Client, cfg Config) (*Store, error) {
	if client == nil {
		return nil, invalid("%w", settings.ErrNoClient)
	}
	if err := cfg.complete(); err != nil {
		return nil, invalid("%w", err)
	}
	s := &Store{
		cfg:         cfg,
		keys:        newKeyspace(cfg.Name),
		logger:      settings.Logger(cfg.Logger, "cart", cfg.Name),
		idleTTL:     strconv.FormatInt(cfg.IdleTTL.Milliseconds(), 10),
		maxAge:      strconv.FormatInt(cfg.MaxAge.Milliseconds(), 10),
		maxQuantity: strconv.FormatInt(cfg.MaxQuantity, 10),
		maxLines:    strconv.Itoa(cfg.MaxLines),
	}
	source := metrics.Source[Stats]{Package: "cart", Name: cfg.Name, Stats: s.Stats, Describe: Stats.describe}
	var err error
	if s.stopMetrics, err = metrics.Register(cfg.MeterProvider, source); err != nil {
		return nil, invalid("%w", err)
	}
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	s.redis = pipeline.New(ctx, pipeline.Config{
		Client: client, Timeout: cfg.RedisTimeout, Prefix: s.keys.prefix, Logger: s.logger, Running: &s.running, NoBreaker: true,
	})
	if cfg.Database != nil {
		s.loading = s.newLoadQueue()
		s.running.Go(func() { s.keepFlushing(ctx) })
		s.running.Go(func() { s.keepCounting(ctx) })
	}
	return s, nil
}

// Close lets running calls finish and flushes, within five seconds in all, and
// stops the Store's goroutines. It returns ErrPending if carts were left unsaved:
// they stay in Redis for the next Store. The client stays open. Later calls return
// ErrClosed, and a second Close returns nil.
func (s *Store) Close() (err error) {
	s.closeOnce.Do(func() {
		defer s.stopMetrics()
		s.work.Shut()
		finish, cancel := context.WithTimeout(context.Background(), lifecycle.FinishWithin)
		defer cancel()
		s.work.Wait(finish)
		s.stop()
		if s.cfg.Database != nil {
			err = s.flush(finish)
		}
		stop, cancel := context.WithTimeout(context.Background(), lifecycle.StopWithin)
		defer cancel()
		s.running.Wait(stop)
	})
	return err
}

// enter admits a call about one owner. Unless it fails, the caller must call s.work.Leave.
func (s *Store) enter(owner string) (address, error) {
	if err := checkName("the owner", owner); err != nil {
		return address{}, err
	}
	if !s.work.Enter() {
		return address{}, ErrClosed
	}
	return s.keys.address(owner), nil
}
