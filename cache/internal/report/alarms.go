package report

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/time/rate"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/service"
)

// alarms paces the log of trouble that no caller is told about. It comes key by key, and
// one bad key among good ones would look like a change of state at every read. So
// each kind is logged at most once a minute, and one that only a deploy can mend, once.
type alarms struct {
	panics, hiddenFailures, refusals, oversizes rate.Sometimes
	undecodables, memoryOnlys                   rate.Sometimes
}

// Panicked logs the stack if err is a panic. The panic's text may quote a value, and is left out.
func (r *Reporter) Panicked(ctx context.Context, what, id string, err error) {
	if isPanic(err) {
		r.alarms.panics.Do(func() { r.Logger.ErrorContext(ctx, what+" panicked", "key", id, service.StackOf(err)) })
	}
}

// HiddenFailure is for a load whose error a stale value or a Fallback covered, or that nobody waited for.
func (r *Reporter) HiddenFailure(ctx context.Context, id string, err error) {
	if !isPanic(err) && !errors.Is(err, cacheerr.ErrClosed) {
		r.alarms.hiddenFailures.Do(func() {
			r.Logger.WarnContext(ctx, "loads fail, and readers get older values or the Fallback", "key", id, "error", err)
		})
	}
}

// Refused logs err if it is Redis's own reply. A Redis that does not answer is logged by its breaker.
func (r *Reporter) Refused(ctx context.Context, id string, err error) {
	if command.Replied(err) {
		r.alarms.refusals.Do(func() {
			r.Logger.WarnContext(ctx, "Redis refuses entries, so each instance loads for itself", "key", id, "error", err)
		})
	}
}

// Oversized counts and logs a value over MaxValueSize.
func (r *Reporter) Oversized(ctx context.Context, id string, size, limit int) {
	r.Counts.Oversized.Add(1)
	r.alarms.oversizes.Do(func() {
		r.Logger.WarnContext(ctx, "a value is over MaxValueSize, and is not cached", "key", id, "bytes", size, "limit", limit)
	})
}

// Undecodable counts and logs an entry that the codec could not read.
func (r *Reporter) Undecodable(ctx context.Context, id string, err error) {
	r.Counts.Undecodable.Add(1)
	r.alarms.undecodables.Do(func() {
		// The codec's message may quote the value, so only its type is logged.
		r.Logger.WarnContext(ctx, "an entry cannot be decoded, and is loaded again",
			"key", id, "error_type", fmt.Sprintf("%T", err), service.StackOf(err))
	})
}

// MemoryOnly counts and logs a value that would not survive the codec.
func (r *Reporter) MemoryOnly(ctx context.Context, id, cause string) {
	r.Counts.MemoryOnly.Add(1)
	r.alarms.memoryOnlys.Do(func() {
		r.Logger.WarnContext(ctx, "a value would not survive its codec, so each instance loads it and keeps it in memory only",
			"key", id, "cause", cause, "remedy", "export the field, give its type methods to marshal it, or set a Codec that keeps it")
	})
}

func isPanic(err error) bool {
	_, ok := errors.AsType[*service.PanicError](err)
	return ok
}
