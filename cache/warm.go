package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"golang.org/x/time/rate"

	"github.com/shopcache/shopcache/cache/internal/fetch"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
)

// WarmOptions says how to warm. The zero value is ready for use.
type WarmOptions struct {
	// Rate is the most keys a second, skipped ones included. The default is 1,000.
	// It holds across all of KeepWarm's rounds. A batch is a tenth of it, up to 250 keys.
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
// Without LoadMany it takes an eighth of MaxLoads, from 1 to 64, and leaves the rest to readers.
//
// Keys that fail are counted, and the first error is returned at the end; for one
// whose invalidation is pending, that is ErrPending. It stops early if the
// iterator or Redis fails, or the source is overloaded or times out.
func (l *Loader[K, V]) Warm(ctx context.Context, keys iter.Seq2[K, error], options WarmOptions) (Warmed, error) {
	if err := options.complete(keys != nil); err != nil {
		return Warmed{}, err
	}
	return l.warmer(keys, options).round(ctx, 0)
}

// KeepWarm warms the keys at once and then at every interval, until ctx ends or
// the Loader is closed, and returns the reason. A round also reloads what would
// expire before the next, so it must take less than the interval. Each ranges over
// keys anew. Failures are logged, and the next round tries again.
//
// The interval must be below the shortest TTL that Jitter allows; with TTLFor that is
// not checked. A round reloads what would expire within one and a half intervals.
func (l *Loader[K, V]) KeepWarm(ctx context.Context, every time.Duration, keys iter.Seq2[K, error], options WarmOptions) error {
	if err := options.complete(keys != nil); err != nil {
		return err
	}
	longest := l.coder.Shortest()
	if l.cfg.TTLFor != nil {
		longest = settings.MaxDuration
	}
	if every < time.Millisecond || every >= longest {
		return invalid("the interval is %v; it must be at least 1ms, and below the shortest TTL, %v", every, longest)
	}

	waiting, cancel := service.Either(ctx, l.instance.svc.Closing)
	defer cancel()
	trouble := service.Trouble{Logger: l.instance.report.Logger, Begins: "warming fails", Ends: "warming works again"}
	w := l.warmer(keys, options) // one for all rounds, or a short interval would beat Rate
	for {
		began := time.Now()
		_, err := w.round(ctx, every+every/2)
		if l.fetcher.Admit(ctx) == nil {
			trouble.Note(ctx, err)
		}
		if !service.Sleep(waiting, every-time.Since(began)) {
			return l.fetcher.Admit(ctx)
		}
	}
}

func (o *WarmOptions) complete(hasKeys bool) error {
	if !hasKeys {
		return invalid("the iterator of keys is nil")
	}
	if err := settings.Count("Rate", &o.Rate, 1000, 10_000_000); err != nil {
		return errs.Wrap(ErrInvalid, err)
	}
	return nil
}

// warmer runs rounds of warming.
type warmer struct {
	fetcher  *fetch.Fetcher
	closing  context.Context
	limiter  *rate.Limiter
	batches  iter.Seq2[[]fetch.Request, error]
	progress func(Warmed)
}

func (l *Loader[K, V]) warmer(keys iter.Seq2[K, error], options WarmOptions) *warmer {
	size := min(max(options.Rate/10, 1), fetch.ChunkKeys)
	return &warmer{
		fetcher:  l.fetcher,
		closing:  l.instance.svc.Closing,
		limiter:  rate.NewLimiter(rate.Limit(options.Rate), size),
		batches:  l.batches(keys, size),
		progress: options.Progress,
	}
}

// batches groups keys, and detaches each before the iterator goes on.
// The keys before an error come first, as a batch of their own.
func (l *Loader[K, V]) batches(keys iter.Seq2[K, error], size int) iter.Seq2[[]fetch.Request, error] {
	return func(yield func([]fetch.Request, error) bool) {
		var (
			batch   []K
			failure error
		)
		for key, err := range keys {
			if err != nil {
				failure = fmt.Errorf("cache: listing the keys to warm: %w", err)
				break
			}
			batch = append(batch, l.custody.key(key))
			if len(batch) < size {
				continue
			}
			if !yield(l.requests(batch)) {
				return
			}
			batch = nil
		}
		if len(batch) > 0 && !yield(l.requests(batch)) {
			return
		}
		if failure != nil {
			yield(nil, failure)
		}
	}
}

// round loads the keys that are not fresh for as long as wanted.
func (w *warmer) round(ctx context.Context, wanted time.Duration) (counts Warmed, failure error) {
	if err := w.fetcher.Admit(ctx); err != nil {
		return counts, err
	}
	waiting, cancel := service.Either(ctx, w.closing)
	defer cancel()

	for batch, err := range w.batches {
		if err != nil {
			return counts, err
		}
		if !service.Sleep(waiting, w.limiter.ReserveN(time.Now(), len(batch)).Delay()) {
			return counts, w.fetcher.Admit(ctx)
		}
		w.fetcher.Warm(ctx, batch, wanted)
		for _, r := range batch {
			counts.add(r.Outcome)
			failure = cmp.Or(failure, r.Outcome.Err)
		}
		if w.progress != nil {
			w.progress(counts)
		}
		if err := fetch.LastingFailure(batch); err != nil {
			if !errors.Is(failure, err) {
				failure = errors.Join(failure, err)
			}
			break
		}
	}
	return counts, failure
}

func (w *Warmed) add(o *flight.Outcome) {
	switch {
	case o.Err != nil:
		w.Failed++
	case o.From == flight.FromSource:
		w.Loaded++
	default:
		w.Skipped++
	}
}
