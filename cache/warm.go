package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"golang.org/x/time/rate"

	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
)

// WarmOptions says how to warm. The zero value is ready for use.
type WarmOptions struct {
	// Rate is the most keys a second, skipped ones included. The default is 1,000.
	Rate int
	// Progress gets the counts so far after each batch, on the caller's goroutine.
	Progress func(Warmed)
}

// Warmed counts the keys of one round of warming.
type Warmed struct {
	Loaded  int64 // read from the source
	Skipped int64 // fresh already, or being loaded by another caller
	Failed  int64
}

// Warm loads the keys that Redis has no fresh entry for, in batches, under the
// same leases as any load. So instances can warm at once, and an invalidation wins.
//
// Keys that fail are counted, and the first error is returned at the end; for one
// whose invalidation is pending, that is ErrPending. It stops early if the
// iterator or Redis fails, or the source is overloaded or times out.
func (l *Loader[K, V]) Warm(ctx context.Context, keys iter.Seq2[K, error], options WarmOptions) (Warmed, error) {
	if err := options.complete(keys != nil); err != nil {
		return Warmed{}, err
	}
	return l.warm(ctx, keys, options, options.limiter(), 0)
}

// KeepWarm warms the keys at once and then at every interval, until ctx ends or
// the Loader is closed, and returns the reason. A round also reloads what would
// expire before the next, so it must take less than the interval. Each ranges over
// keys anew. Failures are logged, and the next round tries again.
func (l *Loader[K, V]) KeepWarm(ctx context.Context, every time.Duration, keys iter.Seq2[K, error], options WarmOptions) error {
	if err := options.complete(keys != nil); err != nil {
		return err
	}
	longest := scale(l.cfg.TTL, 1-l.cfg.Jitter)
	if l.cfg.TTLFor != nil {
		longest = settings.MaxDuration
	}
	if every < time.Millisecond || every >= longest {
		return invalid("the interval is %v; it must be at least 1ms, and below the shortest TTL, %v", every, longest)
	}

	waiting, cancel := service.Either(ctx, l.svc.Closing)
	defer cancel()
	limiter := options.limiter() // one for all rounds, or a short interval would beat Rate
	for failing := false; ; {
		began := time.Now()
		_, err := l.warm(ctx, keys, options, limiter, every+every/2)
		if err != nil && !failing && l.admit(ctx) == nil {
			l.logger.WarnContext(ctx, "warming fails", "error", err, service.StackOf(err))
		} else if err == nil && failing {
			l.logger.InfoContext(ctx, "warming works again")
		}
		if failing = err != nil; !service.Sleep(waiting, every-time.Since(began)) {
			return l.admit(ctx)
		}
	}
}

func (o *WarmOptions) complete(hasKeys bool) error {
	if !hasKeys {
		return invalid("the iterator of keys is nil")
	}
	if err := settings.Count("Rate", &o.Rate, 1000, 10_000_000); err != nil {
		return invalid("%w", err)
	}
	return nil
}

// limiter lets keys pass at Rate. Its burst is the size of a batch.
func (o *WarmOptions) limiter() *rate.Limiter {
	return rate.NewLimiter(rate.Limit(o.Rate), min(max(o.Rate/10, 1), chunkKeys))
}

// warm runs one round, which loads the keys that are not fresh for as long as wanted.
func (l *Loader[K, V]) warm(ctx context.Context, keys iter.Seq2[K, error], options WarmOptions, limiter *rate.Limiter, wanted time.Duration) (Warmed, error) {
	if err := l.admit(ctx); err != nil {
		return Warmed{}, err
	}
	waiting, cancel := service.Either(ctx, l.svc.Closing)
	defer cancel()

	var (
		counts  Warmed
		failure error
	)
	for batch, err := range batches(keys, limiter.Burst(), l.custody.key) {
		if err != nil {
			return counts, fmt.Errorf("cache: listing the keys to warm: %w", err)
		}
		requests, err := l.requests(batch)
		if err != nil {
			return counts, err
		}
		if !service.Sleep(waiting, limiter.ReserveN(time.Now(), len(batch)).Delay()) {
			return counts, l.admit(ctx)
		}
		l.reload(ctx, requests, warming[V](wanted))
		for _, r := range requests {
			counts.add(r.outcome.origin, r.outcome.err)
			failure = cmp.Or(failure, r.outcome.err)
		}
		if options.Progress != nil {
			options.Progress(counts)
		}
		if err := hopeless(requests); err != nil {
			if !errors.Is(failure, err) {
				failure = errors.Join(failure, err)
			}
			break
		}
	}
	return counts, failure
}

func (w *Warmed) add(from origin, err error) {
	switch {
	case err != nil:
		w.Failed++
	case from == fromSource:
		w.Loaded++
	default:
		w.Skipped++
	}
}

// batches groups keys, and detaches each before the iterator goes on.
// The keys before an error come first, as a batch of their own.
func batches[K any](keys iter.Seq2[K, error], size int, detach func(K) K) iter.Seq2[[]K, error] {
	return func(yield func([]K, error) bool) {
		var (
			batch   []K
			failure error
		)
		for key, err := range keys {
			if failure = err; err != nil {
				break
			}
			if batch = append(batch, detach(key)); len(batch) == size {
				if !yield(batch, nil) {
					return
				}
				batch = nil
			}
		}
		if (len(batch) == 0 || yield(batch, nil)) && failure != nil {
			yield(nil, failure)
		}
	}
}
