package bloom

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
)

const (
	// restFactor is how many times its own length a scheduled Rebuild rests afterwards,
	// so that a Redis which keeps evicting the filter does not keep an instance querying.
	restFactor = 4
	// longestRetry bounds the doubling pause after scheduled Rebuilds that fail.
	longestRetry = time.Minute
)

// KeepRebuilt runs Rebuild whenever the filter is missing or older than every, until
// ctx ends or the Filter is closed, and returns the reason. Run it on all instances:
// one of them does each Rebuild for all. Failures are retried, and the first of a
// series is logged. Age counts from the start of a Rebuild, so choose a period well
// above the time that one takes.
func (f *Filter) KeepRebuilt(ctx context.Context, every time.Duration, keys iter.Seq2[string, error]) error {
	if every < time.Millisecond || every > settings.MaxDuration {
		return errs.Wrapf(ErrInvalid, "the period is %v; it must be between 1ms and 10 years", every)
	}
	if keys == nil {
		return errs.Wrapf(ErrInvalid, "the keys are nil")
	}
	ctx, cancel := service.Either(ctx, f.svc.Closing)
	defer cancel()
	due := func(ctx context.Context) (bool, error) { return f.due(ctx, every) }
	trouble := service.Trouble{Logger: f.logger, Begins: "a scheduled rebuild failed", Ends: "scheduled rebuilds work again"}

	for pause, failures := time.Duration(0), 0; service.Sleep(ctx, pause); {
		pause = min(every, verifyEvery)
		if f.knownFresh(every) {
			continue
		}
		if wanted, _ := due(ctx); !wanted { // follow makes the same call, and logs its failures
			continue
		}
		began := time.Now()
		done, err := f.rebuildIf(ctx, keys, due)
		switch {
		case done:
			trouble.Note(ctx, nil)
			rest := min(restFactor*time.Since(began), every)
			pause = max(pause, rest)
			failures = 0
		case err != nil && ctx.Err() == nil && !errors.Is(err, ErrClosed):
			f.counters.rebuildErrors.Add(1)
			trouble.Note(ctx, err)
			pause = min(pause<<min(failures, 16), longestRetry)
			failures++
		}
	}
	if f.svc.Closing.Err() != nil {
		return ErrClosed
	}
	return ctx.Err()
}

func (f *Filter) due(ctx context.Context, every time.Duration) (bool, error) {
	if f.redis == nil {
		set := f.memory.serving.Load()
		return set == nil || time.Since(time.UnixMicro(int64(set.generation))) >= every, nil
	}
	s, err := f.redis.status(ctx)
	return err == nil && s.due(every), err
}

// knownFresh spares Redis a question that follow keeps asking anyway.
func (f *Filter) knownFresh(every time.Duration) bool {
	return f.redis != nil && f.Ready() && !f.redis.latest.Load().due(every-verifyEvery)
}

func (s *status) due(every time.Duration) bool {
	return !s.whole || int64(s.now-s.current.id) >= every.Microseconds()
}
