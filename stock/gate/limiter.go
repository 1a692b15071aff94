package gate

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/counter"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/stock/gate/internal/blocklist"
	"github.com/shopcache/shopcache/stock/gate/internal/budget"
)

const maxBlocks = 100_000

// Limiter gives each caller one budget of calls across all instances, and keeps a blocklist.
// A caller is any 1 to 1,024 bytes, such as an account or an address, and Redis sees only a
// hash of them. A Limiter takes 3 MB however many callers there are, and about 100 bytes
// for each block. It is safe for concurrent use.
type Limiter struct {
	svc     *service.Service
	pipe    *pipeline.Pipeline
	budgets *budget.Budgets
	blocks  *blocklist.List

	allowed, limited, blocked counter.Striped
}

// NewLimiter checks the config and returns a Limiter. It does not wait for Redis.
func NewLimiter(client rueidis.Client, cfg LimiterConfig) (*Limiter, error) {
	rule, err := cfg.complete()
	if client == nil {
		err = settings.ErrNoClient
	}
	if err != nil {
		return nil, errs.Wrap(ErrInvalid, err)
	}
	prefix, logger := "gate:"+cfg.Name+":l:", settings.Logger(cfg.Logger, "limiter", cfg.Name)
	l := &Limiter{svc: service.New()}
	l.pipe = pipeline.New(l.svc, pipeline.Config{Client: client, Timeout: cfg.RedisTimeout, Prefix: prefix, Logger: logger, WatchesPace: true})
	l.budgets = budget.New(l.svc, l.pipe, budget.Config{Rule: rule, MaxCallers: cfg.MaxCallers, Prefix: prefix, Timeout: cfg.RedisTimeout, Logger: logger})
	l.blocks = blocklist.New(l.svc, blocklist.Config{
		Client: client, Prefix: prefix, MaxRecords: maxBlocks, MinReplicas: cfg.MinReplicas,
		Timeout: max(cfg.RedisTimeout, 2*time.Second), Quick: l.pipe, Logger: logger,
	})
	source := metrics.Source[LimiterStats]{Package: "limiter", Name: cfg.Name, Stats: l.Stats, Describe: LimiterStats.describe}
	source.Histograms = append(l.pipe.Histograms(), l.blocks.Histograms()...)
	if err := metrics.Register(l.svc, cfg.MeterProvider, source); err != nil {
		return nil, errors.Join(errs.Wrap(ErrInvalid, err), l.Close())
	}
	return l, nil
}

// Allow spends one call of the caller's budget. It refuses with ErrLimited or ErrBlocked, in a
// [*RefusalError] that says when to retry. A refused call costs the caller nothing, and until
// that time this instance refuses it again without asking Redis.
//
// Allow does not fail for Redis's sake. While Redis is down, slow or full, each instance gives
// each caller one budget of its own, and keeps the blocks that it knows. If ctx ends first,
// Allow returns its error, and the call may have been spent.
func (l *Limiter) Allow(ctx context.Context, caller string) error {
	id, err := l.enter(ctx, caller)
	if err != nil {
		return err
	}
	defer l.svc.Leave()
	left, stalled := l.blocks.Left(ctx, id)
	if left > 0 {
		l.blocked.Inc()
		return &RefusalError{Reason: ErrBlocked, RetryAfter: left}
	}
	if err := ctx.Err(); err != nil {
		return err // it may have cut the look at the blocklist short
	}
	wait, err := l.budgets.Take(ctx, id, stalled)
	switch {
	case err != nil:
		return err
	case wait > 0:
		l.limited.Inc()
		return &RefusalError{Reason: ErrLimited, RetryAfter: wait}
	}
	l.allowed.Inc()
	return nil
}

// Block refuses a caller for d, from a millisecond to ten years, in place of any earlier block.
// Once it has returned nil, the block holds on every instance that can reach Redis, and on those
// that lose Redis later. That takes a few round trips, or up to two seconds if an instance has just died.
// An instance that was cut off at the time learns of the block when it is back or, if Redis
// has lost the block by then, when another instance hands it back. Allow does not wait for that.
//
// The list holds 100,000 callers, counting those whose block was lifted or shortened in the
// last day. Past that, Block fails with ErrUnavailable.
func (l *Limiter) Block(ctx context.Context, caller string, d time.Duration) error {
	if d < time.Millisecond || d > settings.MaxDuration {
		return errs.Wrapf(ErrInvalid, "the block is for %v; it must be between 1ms and 10 years", d)
	}
	return l.setBlock(ctx, caller, d)
}

// Unblock lifts a caller's block, if it has one, on every instance as Block does. It leaves the budget as it is.
func (l *Limiter) Unblock(ctx context.Context, caller string) error {
	return l.setBlock(ctx, caller, 0)
}

func (l *Limiter) setBlock(ctx context.Context, caller string, d time.Duration) error {
	id, err := l.enter(ctx, caller)
	if err != nil {
		return err
	}
	defer l.svc.Leave()
	err = l.blocks.Set(ctx, id, d)
	if errors.Is(err, blocklist.ErrFull) {
		return errs.Wrapf(ErrUnavailable, "%w: it holds %d callers", err, maxBlocks)
	}
	return writeFailure(err)
}

// enter admits a call, which must then leave, and returns the name that its caller has in Redis.
// The hash is a strong one, so that nobody can make up a name that spends another's budget.
func (l *Limiter) enter(ctx context.Context, caller string) (id string, err error) {
	if err := checkCaller("caller", caller); err != nil {
		return "", err
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	if !l.svc.Enter() {
		return "", ErrClosed
	}
	sum := sha256.Sum256([]byte(caller))
	return base64.RawURLEncoding.EncodeToString(sum[:16]), nil
}

// Middleware puts Allow before a handler. A refused request gets 429 and Retry-After. The retry
// of an order counts like any request, so leave room for some in Burst.
//
// The function names the caller, from something that the caller cannot choose: an account that has
// logged in, or the address that your own proxy reports. A request that it names "" gets 400.
func (l *Limiter) Middleware(caller func(*http.Request) string) func(http.Handler) http.Handler {
	return guard(caller, func(w http.ResponseWriter, r *http.Request, name string) bool {
		err := l.Allow(r.Context(), name)
		if err != nil {
			refuse(w, err)
		}
		return err == nil
	})
}

// Close lets the running calls finish and stops the Limiter, within five seconds. Budgets
// and blocks stay in Redis. The client stays open, and Close can be called twice.
func (l *Limiter) Close() error { return l.svc.Close(service.Shutdown{}) }
