package cart

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
)

// Store keeps the carts of one Name. It is safe for concurrent use, and any number
// of Stores, in any number of processes, can share a Name.
type Store struct {
	cfg        Config
	keys       *keyspace
	logger     *slog.Logger
	redis      *pipeline.Pipeline
	loading    *batch.Queue[string, loaded]
	suspects   suspects
	latest     latest
	doubted    service.Signal // raised when a partition is seen to be in doubt
	counters   counters
	lastPanics sync.Map // the time of each Database method's last panic
	// The config, as the scripts take it.
	idleTTL, maxAge, maxQuantity, maxLines string

	svc *service.Service
}

// New checks the config and returns a Store. It waits for neither Redis nor the database.
func New(client rueidis.Client, cfg Config) (*Store, error) {
	if client == nil {
		return nil, errs.Wrap(ErrInvalid, settings.ErrNoClient)
	}
	if err := cfg.complete(); err != nil {
		return nil, errs.Wrap(ErrInvalid, err)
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
	s.svc, s.doubted = service.New(), service.NewSignal()
	s.redis = pipeline.New(s.svc, pipeline.Config{
		Client: client, Timeout: cfg.RedisTimeout, Prefix: s.keys.prefix, Logger: s.logger, NoBreaker: true,
		MinReplicas: cfg.MinReplicas, Roll: &roll.Config{Mend: s.mend, Remember: s.latest.remember},
	})
	source := metrics.Source[Stats]{Package: "cart", Name: cfg.Name, Stats: s.Stats, Describe: Stats.describe, Histograms: s.redis.Histograms()}
	if err := metrics.Register(s.svc, cfg.MeterProvider, source); err != nil {
		_ = s.svc.Close(service.Shutdown{}) // it has no step that can fail
		return nil, errs.Wrap(ErrInvalid, err)
	}
	if cfg.Database != nil {
		s.loading = s.newLoadQueue()
		s.svc.Go(func() { s.keepFlushing(s.svc.Closing) })
		s.svc.Go(func() { s.keepCounting(s.svc.Stopping) })
		s.svc.Go(func() { s.keepWitnessing(s.svc.Closing) })
		s.svc.Go(func() { s.keepSettlingDoubts(s.svc.Closing) })
		s.svc.Go(func() { s.keepPurging(s.svc.Closing) })
	} else {
		s.svc.Go(func() { s.keepSweeping(s.svc.Closing) })
		s.svc.Go(func() { s.keepTakingOver(s.svc.Closing) })
	}
	s.redis.Enrol()
	return s, nil
}

// Close lets running calls finish and flushes, within five seconds in all, and
// stops the Store's goroutines. It returns ErrPending if carts were left unsaved:
// they stay in Redis for the next Store. The client stays open. Later calls, and those
// that Close cuts short, return ErrClosed. A second Close returns nil.
func (s *Store) Close() error {
	return s.svc.Close(service.Shutdown{Finish: func(ctx context.Context, _ int) error {
		if s.cfg.Database == nil {
			return nil
		}
		return s.flush(ctx)
	}})
}

// enter admits a call about one owner. Unless it fails, the caller must defer leave.
func (s *Store) enter(owner string) (address, error) {
	if err := checkName("the owner", owner); err != nil {
		return address{}, err
	}
	if !s.svc.Enter() {
		return address{}, ErrClosed
	}
	return s.keys.address(owner), nil
}

// leave ends a call, and explains its error.
func (s *Store) leave(ctx context.Context, err *error) {
	*err = s.explain(ctx, *err)
	s.svc.Leave()
}

// explain makes the error of a call say so if ctx ended or the Store was closed, so
// that it does not pass for an outage. What the error says about the carts, that the
// outcome is unknown or that they are not saved yet, stays.
func (s *Store) explain(ctx context.Context, err error) error {
	failure, failed := errors.AsType[*errs.Failure](err)
	if !failed || errors.Is(failure.Kind, ErrInvalid) {
		return err
	}
	reason := ctx.Err()
	if reason == nil && s.svc.Closing.Err() != nil {
		reason = ErrClosed
	}
	if reason == nil {
		return err
	}
	cause := failure.Cause
	if !errors.Is(cause, reason) {
		cause = fmt.Errorf("%w: %s", reason, cause.Error())
	}
	if errors.Is(failure.Kind, ErrUnavailable) {
		return cause
	}
	return errs.Wrap(failure.Kind, cause)
}
