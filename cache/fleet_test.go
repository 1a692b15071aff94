package cache_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func fleetOf(loads int) option { return func(c *config) { c.MaxFleetLoads = loads } }

// crowd is a source whose loads stay until they are let go, and which knows the most that were in it.
type crowd struct {
	f            *fixture
	leave        chan struct{}
	keys         atomic.Int64
	mu           sync.Mutex
	inside, most int
}

func (f *fixture) crowd() *crowd { return &crowd{f: f, leave: make(chan struct{})} }

func (c *crowd) source(cfg *config) {
	cfg.Load = func(context.Context, int) (string, error) {
		c.add(1)
		defer c.add(-1)
		select {
		case <-c.leave:
		case <-c.f.Context().Done():
		}
		return "v", nil
	}
}

func (c *crowd) add(n int) (inside, most int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inside += n
	c.most = max(c.most, c.inside)
	return c.inside, c.most
}

// press keeps so many callers reading new keys until the test ends, and counts their answers.
func (c *crowd) press(l *loader, callers int) (answered, overloaded *atomic.Int64) {
	answered, overloaded = new(atomic.Int64), new(atomic.Int64)
	var running sync.WaitGroup
	c.f.Cleanup(running.Wait)
	for range callers {
		running.Go(func() {
			for c.f.Context().Err() == nil {
				_, err := l.Get(c.f.Context(), int(c.keys.Add(1)))
				if err == nil {
					answered.Add(1)
				} else if errors.Is(err, cache.ErrOverloaded) {
					overloaded.Add(1)
				}
			}
		})
	}
	return answered, overloaded
}

func (c *crowd) awaitInside(n int) {
	c.f.Helper()
	c.f.await("loads to begin", func() bool {
		inside, _ := c.add(0)
		return inside >= n
	})
}

func (c *crowd) expectMost(n int) {
	c.f.Helper()
	_, most := c.add(0)
	assert.Equal(c.f, n, most)
}

func (c *crowd) letOneGo() {
	select {
	case c.leave <- struct{}{}:
	default:
	}
}

func TestFleetKeepsToItsBudgetAndServesEveryInstance(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		c := f.crowd()
		var answers []*atomic.Int64
		for range 7 {
			answered, _ := c.press(f.instance(fleetOf(3), c.source), 3)
			answers = append(answers, answered)
		}
		c.awaitInside(3)
		for _, answered := range answers {
			f.await("every instance to have its turns", func() bool {
				c.letOneGo()
				return answered.Load() >= 10
			})
		}
		c.expectMost(3)
	})
}

func TestBusyInstanceUsesTheWholeBudgetUntilAnotherNeedsSome(t *testing.T) {
	everywhere(t, func(f *fixture) {
		c := f.crowd()
		busy, other := f.instance(fleetOf(6), c.source), f.instance(fleetOf(6))
		f.instance(fleetOf(6))
		c.press(busy, 10)
		c.awaitInside(6)

		f.db.set(-1, "other")
		err := f.get(other.Get, -1).failure()
		require.ErrorIs(f, err, cache.ErrOverloaded)
		assert.ErrorContains(f, err, "MaxFleetLoads")
		reader := f.get(other.Get, -1)
		f.await("the other instance's load", func() bool {
			c.letOneGo()
			return f.db.loads(-1) == 1
		})
		assert.Equal(f, "other", reader.value())
		c.expectMost(6)
	})
}

func TestPermitsOfADeadInstanceComeBack(t *testing.T) {
	everywhere(t, func(f *fixture) {
		dying, link := f.linked(fleetOf(1))
		heir := f.instance(fleetOf(1))
		f.db.set(2, "v2")
		_, load := f.pausedGet(dying.Get, 1)
		defer load.open()
		require.ErrorIs(f, f.get(heir.Get, 2).failure(), cache.ErrOverloaded)

		link.Cut()
		_ = f.get(heir.Get, 2).failure() // each read waits for a second, so the next ends after two
		f.expect(heir.Get, 2, "v2")
	})
}

func TestWithoutRedisAnInstanceKeepsToItsShare(t *testing.T) {
	eachFault(t, func(f *fixture, fault func(*redistest.Link)) {
		f.instance(fleetOf(7))
		f.instance(fleetOf(7))
		c := f.crowd()
		a, link := f.linked(fleetOf(7), c.source, impatient)
		f.await("three instances", func() bool {
			fleet := f.client.B().Zcard().Key("cache:" + f.name + ":{cache:" + f.name + ":}:fleet").Build()
			n, _ := f.client.Do(f.Context(), fleet).AsInt64()
			return n == 3
		})
		first := f.get(a.Get, -1) // its permit comes with the size of the fleet
		c.awaitInside(1)
		c.leave <- struct{}{}
		first.value()

		fault(link)
		_, overloaded := c.press(a, 5)
		c.awaitInside(2)
		f.await("the others to be turned away", func() bool { return overloaded.Load() >= 3 })
		c.expectMost(2)
	})
}

func TestNestedLoadsNeedNoSecondPermit(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.db.fill(2, "v")
		parent := newGate(f.T)
		var a *loader
		a = f.instance(fleetOf(1), func(c *config) {
			c.Load = func(ctx context.Context, key int) (string, error) {
				if key == 1 {
					return f.db.load(ctx, key)
				}
				parent.pass()
				return a.Get(ctx, 1)
			}
		})
		outer := f.get(a.Get, 2)
		parent.await()

		// The other instance holds the inner key's lease, and waits for the outer load's permit.
		inner := f.get(f.instance(fleetOf(1)).Get, 1)
		f.await("the lease", func() bool { return f.entry(1) != "" })
		parent.open()
		assert.Equal(f, "v1", outer.value())
		assert.Equal(f, "v1", inner.value())
	})
}

func TestClosedFleetLeavesNothingInRedis(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance(fleetOf(1))
		f.expect(a.Get, 1, "v1")
		require.NoError(f, a.Close())
		assert.Equal(f, []string{f.id(1)}, entryKeys(f, f.srv, "cache:"+f.name))
	})
}
