package cache_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func defaultTimeout(c *config) { c.RedisTimeout = 0 }

// slowDown returns once the instance skips its one primary.
func (f *fixture) slowDown(l *loader, link *redistest.Link, logs *journal) {
	f.Helper()
	link.Delay(220 * time.Millisecond)
	f.await("Redis to count as slow", func() bool {
		_, _ = l.Inspect(f.Context(), 1)
		return logs.has("Redis answers slowly, so reads skip it")
	})
}

func (j *journal) has(message string) bool {
	return slices.ContainsFunc(j.all(), func(line journalLine) bool { return strings.Contains(line.text, message) })
}

func TestSlowRedisIsSkippedByReadsOnly(t *testing.T) {
	t.Parallel()
	f, logs := newFixture(t, redistest.Start(t, redistest.Single)), warnings()
	f.db.fill(2, "v")
	client, link := f.srv.Link(f)
	client, sent := f.counting(client, 2)
	a, b := f.instanceOn(client, defaultTimeout, lastingCopies, logs.attach), f.instance(lastingCopies)
	f.expect(b.Get, 1, "v1")
	f.slowDown(a, link, logs)

	f.expect(a.Get, 2, "v2")
	f.expect(a.Strict().Get, 2, "v2")
	assert.Zero(f, sent.Load())
	assert.EqualValues(f, 1, a.Stats().OpenBreakers)

	f.db.set(1, "from a")
	f.settled(a, a.Invalidate(f.Context(), 1))
	f.awaitValue(b, 1, "from a")
	f.expect(a.Get, 1, "from a")
	f.change(b, "from b")
	f.expect(a.Strict().Get, 1, "from b")
	f.awaitValue(a, 1, "from b")
	f.loggedOnce(logs, "answers slowly")

	f.db.set(3, "v3")
	f.db.set(4, "v4")
	rows := f.getMany(b, 3, 4).value()
	f.db.fail(errSource)
	f.expect(a.Get, 3, "v3") // a slow answer is better than none
	assert.Equal(f, rows, f.getMany(a, 3, 4).value())
	f.db.fail(nil)

	link.Delay(40 * time.Millisecond)
	f.awaitRedisHit(a, 1)
	assert.Zero(f, a.Stats().OpenBreakers)
}

func TestSlowBatchesToADistantRedisSkipNothing(t *testing.T) {
	t.Parallel()
	f, logs := newFixture(t, redistest.Start(t, redistest.Single)), warnings()
	client, link := f.srv.Link(f)
	pinged := make(chan struct{}, 100)
	a := f.instanceOn(redistest.Tap(client, func(_ context.Context, cmds [][]string, send func()) error {
		if mentions(cmds, f.id(1)) {
			time.Sleep(150 * time.Millisecond) // as if behind a long queue
		}
		send()
		if cmds[0][0] == "PING" {
			pinged <- struct{}{}
		}
		return nil
	}), defaultTimeout, noLocal, logs.attach)
	link.Delay(40 * time.Millisecond)
	f.await("several pings", func() bool {
		f.expect(a.Get, 1, "v1")
		return len(pinged) > 4
	})
	require.False(f, logs.has("Redis answers slowly, so reads skip it"))
}

func TestInvalidationsAreDeliveredWhileRedisNearlyTimesOut(t *testing.T) {
	t.Parallel()
	f := newFixture(t, redistest.Start(t, redistest.Single))
	a, link := f.linked(defaultTimeout)
	b := f.instance(lastingCopies)
	f.change(b, "v1") // Redis then has the script
	f.expect(b.Get, 1, "v1")
	link.Cut()
	f.await("the breaker", func() bool {
		_, _ = a.Inspect(f.Context(), 1)
		return a.Stats().OpenBreakers == 1
	})
	f.db.set(1, "v2")
	require.ErrorIs(f, a.Invalidate(f.Context(), 1), cache.ErrPending)

	link.Delay(400 * time.Millisecond)
	link.Restore()
	f.awaitValue(b, 1, "v2")
	link.Delay(0)
}

func TestWhatIsBuiltBesideASlowRedisIsInvalidated(t *testing.T) {
	t.Parallel()
	f, logs := newFixture(t, redistest.Start(t, redistest.Single)), warnings()
	rows, link := f.linked(defaultTimeout, logs.attach)
	page := f.listing("page", rows.Get)
	stranger := cache.NewStranger(f.client, f.name)
	f.Cleanup(func() { _ = stranger.Close() })
	f.slowDown(rows, link, logs)

	f.expect(page.Get, 1, "[v1]")
	f.db.set(1, "v2")
	require.NoError(f, stranger.Invalidate(f.Context(), "1"))
	f.expect(page.Strict().Get, 1, "[v2]")
	f.awaitValue(page, 1, "[v2]")
	link.Delay(0)
}

func TestSoftTimeoutDoesNotWaitForRedisWithAFallbackAtHand(t *testing.T) {
	t.Parallel()
	f := newFixture(t, redistest.Start(t, redistest.Single))
	f.leaveStale()
	slow, _ := f.stalled()
	declined := newGate(t)
	a, link := f.linked(slow, hurried, staleIfError, func(c *config) {
		c.RedisTimeout = 4 * time.Second
		c.Fallback = func(_ context.Context, key int, cause error) (string, error) {
			if key == 2 {
				return "stand-in", nil
			}
			declined.pass()
			return "", cause
		}
	})
	f.await("the stale value", func() bool { return f.inRedis(a, 1) })

	link.Hold()
	stale, missing := f.get(a.Get, 1), f.get(a.Get, 2)
	assert.Equal(f, "stand-in", missing.value())
	declined.await()
	assert.Zero(f, a.Stats().RedisErrors, "no command has timed out yet")
	link.Restore()
	declined.open()
	assert.Equal(f, "v1", stale.value())
}

func TestMissOnAQuickPrimaryDoesNotWaitForASlowLog(t *testing.T) {
	t.Parallel()
	f, logs := newFixture(t, redistest.Start(t, redistest.Cluster)), warnings()
	keys, rows := f.db.fill(30, "v")
	client, link := f.srv.Link(f)
	refusal := f.redis("INCRBY", 0, "no number").Error()
	var slow atomic.Bool
	a := f.instanceOn(redistest.Tap(client, func(_ context.Context, cmds [][]string, send func()) error {
		if slow.Load() && mentions(cmds, "}:log") {
			return refusal // a fill that waits for this then counts as refused
		}
		send()
		return nil
	}), defaultTimeout, logs.attach)
	f.await("its place on every roll", func() bool { return cache.Enrolled(a) })
	f.awaitRedisHit(a, 1)
	hasLog := slices.IndexFunc(f.srv.OnEach(f, "KEYS", "*}:log"), func(reply rueidis.RedisMessage) bool {
		found, _ := reply.AsStrSlice()
		return len(found) > 0
	})
	f.slowDown(a, link.Node(hasLog), logs)

	slow.Store(true)
	before := a.Stats().RefusedFills
	assert.Equal(f, rows, f.getMany(a, keys...).value())
	assert.Equal(f, before, a.Stats().RefusedFills)
	slow.Store(false)

	f.db.set(2, "cleared")
	require.NoError(f, f.instance().Clear(f.Context()))
	f.awaitValue(a, 2, "cleared")
	link.Delay(0)
}
