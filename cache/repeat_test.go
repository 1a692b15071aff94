package cache_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func again(delay time.Duration) option { return func(c *config) { c.InvalidateAgain = delay } }

func TestInvalidateAgainDropsWhatLaggingSourceGave(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(context.Context, *loader) error{
		"Invalidate": func(ctx context.Context, l *loader) error { return l.Invalidate(ctx, 1) },
		"Prefix":     func(ctx context.Context, l *loader) error { return l.InvalidatePrefix(ctx, "1") },
		"Write": func(ctx context.Context, l *loader) error {
			return l.Write(ctx, 1, func(context.Context) (string, error) { return "v2", nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(f *fixture) {
				// The repeat's first command waits until the old value is back in the cache.
				var changed atomic.Bool
				cached, b := make(chan struct{}), f.instance(lastingCopies)
				a := f.instanceOn(redistest.Tap(f.client, func(ctx context.Context, cmds [][]string, send func()) error {
					if changed.Load() && mentions(cmds, f.id(1)) {
						select {
						case <-cached:
						case <-ctx.Done():
						}
					}
					send()
					return nil
				}), again(time.Second))
				began := time.Now()
				require.NoError(f, change(f.Context(), a))
				changed.Store(true)
				assert.EqualValues(f, 1, a.Stats().WaitingRepeats)
				f.evict(1)
				f.expect(b.Get, 1, "v1")
				f.db.set(1, "v2")
				close(cached)

				f.awaitValue(b, 1, "v2")
				assert.GreaterOrEqual(f, time.Since(began), time.Second)
				f.await("an empty queue", func() bool { return a.Stats().WaitingRepeats == 0 })
			})
		})
	}
}

func TestCloseSendsRepeats(t *testing.T) {
	t.Parallel()
	for delay, want := range map[time.Duration]error{200 * time.Millisecond: nil, time.Hour: cache.ErrPending} {
		t.Run(delay.String(), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, redistest.Start(t, redistest.Mini))
			client, drops := f.hearing()
			f.instanceOn(client)
			a := f.instance(again(delay))
			f.change(a, "v2")
			assert.ErrorIs(t, a.Close(), want)
			f.await("two messages", func() bool { return drops.Load() == 2 })
		})
	}
}

func TestFailedRepeatIsPending(t *testing.T) {
	everywhere(t, func(f *fixture) {
		var calls atomic.Int64
		refusal := f.redis("INCRBY", 0, "no number").Error()
		client, drops := f.hearing()
		f.instanceOn(client)
		a := f.instanceOn(redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
			// The first attempt at the repeat, which follows the first message.
			if mentions(cmds, f.id(1)) && drops.Load() == 1 && calls.Add(1) == 1 {
				return refusal
			}
			send()
			return nil
		}), again(200*time.Millisecond))
		f.change(a, "v2")
		f.await("two messages", func() bool { return drops.Load() == 2 })
	})
}
