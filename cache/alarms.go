package cache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/service"
)

// alarms logs the trouble that no caller is told about. It comes key by key, and
// one bad key among good ones would look like a change of state at every read. So
// each kind is logged at most once a minute, and one that only a deploy can mend, once.
type alarms struct {
	logger *slog.Logger

	panics, hiddenFailures, refusals, oversizes rate.Sometimes
	undecodables, memoryOnlys                   rate.Sometimes
}

func newAlarms(logger *slog.Logger) *alarms {
	a := &alarms{logger: logger}
	for _, kind := range []*rate.Sometimes{&a.panics, &a.hiddenFailures, &a.refusals, &a.oversizes} {
		kind.Interval = time.Minute
	}
	return a
}

// panicked logs the stack if err is a panic. The panic's text may quote a value, and is left out.
func (a *alarms) panicked(ctx context.Context, what, id string, err error) {
	if isPanic(err) {
		a.panics.Do(func() { a.logger.ErrorContext(ctx, what+" panicked", "key", id, service.StackOf(err)) })
	}
}

// hiddenFailure is for a load whose error a stale value or a Fallback covered, or that nobody waited for.
func (a *alarms) hiddenFailure(ctx context.Context, id string, err error) {
	if !isPanic(err) && !errors.Is(err, ErrClosed) {
		a.hiddenFailures.Do(func() {
			a.logger.WarnContext(ctx, "loads fail, and readers get older values or the Fallback", "key", id, "error", err)
		})
	}
}

// refused logs err if it is Redis's own reply. A Redis that does not answer is logged by its breaker.
func (a *alarms) refused(ctx context.Context, id string, err error) {
	if command.Replied(err) {
		a.refusals.Do(func() {
			a.logger.WarnContext(ctx, "Redis refuses entries, so each instance loads for itself", "key", id, "error", err)
		})
	}
}

func (a *alarms) oversized(ctx context.Context, id string, size, limit int) {
	a.oversizes.Do(func() {
		a.logger.WarnContext(ctx, "a value is over MaxValueSize, and is not cached", "key", id, "bytes", size, "limit", limit)
	})
}

func (a *alarms) undecodable(ctx context.Context, id string, err error) {
	a.undecodables.Do(func() {
		// The codec's message may quote the value, so only its type is logged.
		a.logger.WarnContext(ctx, "an entry cannot be decoded, and is loaded again",
			"key", id, "error_type", fmt.Sprintf("%T", err), service.StackOf(err))
	})
}

func (a *alarms) memoryOnly(ctx context.Context, id, cause string) {
	a.memoryOnlys.Do(func() {
		a.logger.WarnContext(ctx, "a value would not survive its codec, so each instance loads it and keeps it in memory only",
			"key", id, "cause", cause, "remedy", "export the field, give its type methods to marshal it, or set a Codec that keeps it")
	})
}

func isPanic(err error) bool {
	_, ok := errors.AsType[*service.PanicError](err)
	return ok
}
