package cache_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
)

func hurried(c *config) { c.SoftTimeout = time.Millisecond }

func standIn(c *config) {
	c.Fallback = func(context.Context, int, error) (string, error) { return "stand-in", nil }
}

// within gives each call a deadline.
func within(d time.Duration, get getFunc) getFunc {
	return func(ctx context.Context, key int) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, d)
		defer cancel()
		return get(ctx, key)
	}
}

// lenientDeadline is a deadline that a busy machine cannot miss, since it recedes once it is near.
//
// It never ends the context, and package context gives no timer to a child that would outlast
// it. So a call that plans to wait until the deadline, and not until before it, waits for good.
type lenientDeadline struct {
	context.Context
	at time.Time
}

func (c lenientDeadline) Deadline() (time.Time, bool) {
	if soonest := time.Now().Add(50 * time.Millisecond); soonest.After(c.at) {
		return soonest, true
	}
	return c.at, true
}

// aheadOf gives each call a lenient deadline.
func aheadOf(d time.Duration, get getFunc) getFunc {
	return func(ctx context.Context, key int) (string, error) {
		return get(lenientDeadline{ctx, time.Now().Add(d)}, key)
	}
}

// stalled makes every load wait until release is called.
func (f *fixture) stalled() (_ option, release func()) {
	released, release := context.WithCancel(f.Context())
	return func(c *config) {
		c.Load = func(ctx context.Context, key int) (string, error) {
			<-released.Done()
			return f.db.load(ctx, key)
		}
	}, release
}

func TestSlowLoadIsCoveredBeforeTheDeadline(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveStale()
		f.db.set(1, "v2")
		a, b := f.instance(staleIfError), f.instance(staleIfError)
		holder, load := f.pausedGet(aheadOf(time.Second, a.Get), 1)
		began := time.Now()
		waiter := f.get(aheadOf(time.Second, b.Get), 1)
		assert.Equal(f, "v1", holder.value())
		assert.Equal(f, "v1", waiter.value())
		assert.Greater(f, time.Since(began), 400*time.Millisecond, "the load had its chance")
		assert.EqualValues(f, 1, b.Stats().EarlyAnswers)
		assert.EqualValues(f, 1, b.Stats().StaleHits)

		load.open()
		f.await("the fill", func() bool { return strings.Contains(f.entry(1), `"v2"`) })
		assert.Equal(f, 2, f.db.loads(1))
	})
}

func TestFallbackComesBeforeTheDeadlineThoughRedisIsSilent(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, link := f.linked(func(c *config) {
			c.Fallback = func(ctx context.Context, _ int, cause error) (string, error) {
				assert.ErrorIs(f, cause, context.DeadlineExceeded)
				return "stand-in", ctx.Err()
			}
		})
		link.Hold()
		f.expect(aheadOf(time.Second, a.Get), 1, "stand-in")
		assert.EqualValues(f, 1, a.Stats().Fallbacks)
		link.Restore()
		f.expect(a.Get, 1, "v1")
	})
}

func TestSoftTimeoutPrefersWhatRedisHolds(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		f.leaveStale()
		keys, rows := f.db.fill(100, "row")
		f.expect(f.instance().Get, 100, "row100")
		slow, release := f.stalled()
		a := f.instance(slow, hurried, staleIfError, standIn)

		got := f.getMany(a, keys...).value()
		assert.Equal(f, []string{"v1", "stand-in", "stand-in", "row100"}, []string{got[1], got[2], got[99], got[100]})
		assert.EqualValues(f, 99, a.Stats().EarlyAnswers)

		release()
		f.await("the keys whose turn had not come", func() bool { return a.Stats().LocalEntries == 100 })
		assert.Equal(f, rows, f.getMany(a, keys...).value())
	})
}

// A new instance checks the roll of each primary. What it has read of the log
// before the slowest has answered does not count, and it has to read the entry again.
func TestNewInstanceServesAStaleValueEarly(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		f.leaveStale()
		slow, _ := f.stalled()
		for node := range len(f.client.Nodes()) {
			client, link := f.srv.Link(f)
			f.instanceOn(client, func(c *config) { c.Name += "-other" }) // so that the client's link is up
			link.Node(node).Delay(50 * time.Millisecond)
			f.expect(f.start(client, slow, hurried, staleIfError, standIn).Get, 1, "v1")
		}
	})
}

func TestInvalidatedValueIsNotServedEarly(t *testing.T) {
	eachChange(t, func(f *fixture, change func(*loader)) {
		f.leaveStale()
		a := f.instanceOn(f.lagging(), staleIfError, hurried, standIn)
		first, _ := f.pausedGet(a.Get, 1)
		require.Equal(f, "v1", first.value())
		change(f.instance())
		assert.Contains(f, []string{"stand-in", "v2"}, f.get(a.Get, 1).value())
	})
}

func TestEarlyAnswerObeysTagsAndDependencies(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.db.fill(2, "v")
		inner := f.instance(func(c *config) { c.Name += "-inner" })
		built := func(c *config) {
			c.TTL, c.StaleIfError, c.Load = time.Millisecond, time.Hour, inner.Get
			c.Tags = func(_ int, value string) []string { return []string{value} }
		}
		writer := f.instance(built)
		f.getMany(writer, 1, 2).value()
		slow, _ := f.stalled()
		a := f.instanceOn(f.lagging(), built, slow, hurried, standIn)
		f.await("both to be stale", func() bool {
			require.Equal(f, map[int]string{1: "v1", 2: "v2"}, f.getMany(a, 1, 2).value())
			return a.Stats().EarlyAnswers > 1
		})

		require.NoError(f, inner.Invalidate(f.Context(), 1))
		assert.Equal(f, map[int]string{1: "stand-in", 2: "v2"}, f.getMany(a, 1, 2).value())
		require.NoError(f, writer.InvalidateTags(f.Context(), "v2"))
		f.expect(a.Get, 2, "stand-in")
	})
}

func TestCallerWaitsOnWithNothingAtHand(t *testing.T) {
	everywhere(t, func(f *fixture) {
		declined := newGate(f.T)
		a := f.instance(staleIfError, hurried, func(c *config) {
			c.Fallback = func(context.Context, int, error) (string, error) {
				declined.pass()
				return "", cache.ErrNotFound
			}
		})
		load := f.db.pause()
		read := f.get(a.Get, 1)
		declined.await()
		declined.open()
		load.await()
		load.open()
		assert.Equal(f, "v1", read.value())
		assert.Equal(f, 1, f.db.loads(1))
		assert.Zero(f, a.Stats().EarlyAnswers+a.Stats().Fallbacks)
	})
}

func TestStrictReadGetsNoEarlyAnswer(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveStale()
		slow, _ := f.stalled()
		a := f.instance(slow, staleIfError, hurried, standIn)
		assert.ErrorIs(f, f.get(within(200*time.Millisecond, a.Strict().Get), 1).failure(), context.DeadlineExceeded)
	})
}

func TestSoftTimeoutInsideAnotherLoad(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveStale()
		f.db.set(1, "v2")
		slow, release := f.stalled()
		inner := f.instance(slow, staleIfError, hurried)
		outer := f.instance(func(c *config) { c.Name, c.Load = f.name+"-outer", inner.Get })
		f.expect(outer.Get, 1, "v1")
		assert.False(f, f.inRedis(outer, 1))

		strict := f.get(outer.Strict().Get, 1)
		err := outer.Write(f.Context(), 2, func(ctx context.Context) (string, error) {
			time.AfterFunc(100*time.Millisecond, release)
			got, err := inner.Get(ctx, 1)
			assert.Equal(f, "v2", got)
			return got, err
		})
		require.NoError(f, err)
		assert.Equal(f, "v2", strict.value())
	})
}

func TestOneHungKeyDoesNotFailItsBatch(t *testing.T) {
	everywhere(t, func(f *fixture) {
		keys, rows := f.db.fill(6, "v")
		a := f.instance(onePlace, func(c *config) {
			c.LoadTimeout = 300 * time.Millisecond
			c.Load = func(ctx context.Context, key int) (string, error) {
				if key == 1 || key == 4 {
					<-ctx.Done()
				}
				return f.db.load(ctx, key)
			}
		})
		got, err := f.getMany(a, keys...).result()
		assert.ErrorIs(f, err, context.DeadlineExceeded)
		delete(rows, 1)
		delete(rows, 4)
		assert.Equal(f, rows, got)
	})
}
