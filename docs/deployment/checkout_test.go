package deployment

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/lock"
)

func useLock(s site) running {
	ctx := s.Context()
	l, err := lock.New(s.client, lock.Config{
		Name: name, TTL: 6 * time.Second, MinReplicas: s.minReplicas, MeterProvider: s.meters, RedisTimeout: patience,
	})
	s.ok(err)
	s.closeLater(l.Close)
	first, err := l.Acquire(ctx, "job")
	s.ok(err)
	for range 2 {
		_, err = l.TryAcquire(ctx, "job")
		require.ErrorIs(s, err, lock.ErrHeld)
	}

	// wait joins the queue, and returns once it is there.
	wait := func(ctx context.Context) <-chan error {
		queue := "lock:" + name + ":{job}:queue"
		s.await("an empty queue", func() bool { return len(s.srv.Keys(s, queue)) == 0 })
		done := make(chan error, 1)
		go func() { done <- l.Do(ctx, "job", func(context.Context) error { return nil }) }()
		s.await("the waiter to queue", func() bool { return len(s.srv.Keys(s, queue)) == 1 })
		return done
	}
	impatient, giveUp := context.WithCancel(ctx)
	left := wait(impatient)
	giveUp()
	require.ErrorIs(s, <-left, context.Canceled)
	served := wait(ctx)

	// The renewal that finds this lock gone comes after one that keeps the first.
	doomed, err := l.Acquire(ctx, "doomed")
	s.ok(err)
	s.lose("lock:" + name + ":{doomed}")
	s.await("the lock to be lost", func() bool { return doomed.Context().Err() != nil })
	require.ErrorIs(s, doomed.Release(ctx), lock.ErrNotHeld)
	s.ok(first.Release(ctx))
	s.ok(<-served)
	s.got(l.Once(ctx, "report", lock.Daily(time.UTC), func(context.Context, time.Time) error { return nil }))
	s.got(l.Semaphore(2).Acquire(ctx, "shared"))
	s.got(l.Acquire(ctx, "held until Close"))
	s.lose("lock:" + name + ":")
	s.await("the lock to be handed back", func() bool { return l.Stats().LostWrites > 0 })
	s.got(l.Acquire(ctx, "after the roll call"))

	return running{close: l.Close, figures: func() map[string]float64 {
		n := l.Stats()
		return map[string]float64{
			"acquired": float64(n.Acquired), "contended": float64(n.Contended), "wait_time": n.WaitTime.Seconds(),
			"refused": float64(n.Refused), "lost": float64(n.Lost), "redis_errors": float64(n.RedisErrors),
			"held": float64(n.Held), "waiting": float64(n.Waiting),
			"lost_writes": float64(n.LostWrites), "roll_calls": float64(n.RollCalls), "replica_timeouts": float64(n.ReplicaTimeouts),
		}
	}}
}

// cartTable is a cart.Database in memory.
type cartTable struct {
	mu   sync.Mutex
	rows map[string]cart.Record
}

func (c *cartTable) Load(_ context.Context, owners []string) ([]cart.Record, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(c.rows)), func(r cart.Record) bool { return !slices.Contains(owners, r.Owner) }), nil
}

func (c *cartTable) Save(_ context.Context, records []cart.Record) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range records {
		if c.rows[r.Owner].Version <= r.Version {
			c.rows[r.Owner] = r
		}
	}
	return nil
}

func useCart(s site) running {
	ctx, db := s.Context(), &cartTable{rows: map[string]cart.Record{}}
	c, err := cart.New(s.client, cart.Config{Name: name, Database: db, MeterProvider: s.meters, RedisTimeout: patience})
	s.ok(err)
	s.closeLater(c.Close)
	s.got(c.Update(ctx, "ann", cart.Add("bread", 1)))
	s.got(c.Update(ctx, "ann", cart.Add("bread", 1), cart.Once("click")))
	s.got(c.Update(ctx, "guest", cart.SetQuantity("cake", 2), cart.Add("bread", 1), cart.SelectAll(true)))
	_, err = c.Update(ctx, "ann", cart.Add("bread", 99))
	require.ErrorIs(s, err, cart.ErrQuantityLimit)
	s.got(c.Merge(ctx, "guest", "ann", cart.MergeAdd))
	s.got(c.Merge(ctx, "guest", "ann", cart.MergeAdd))
	s.ok(c.Flush(ctx))

	db.mu.Lock()
	delete(db.rows, "ann")
	db.mu.Unlock()
	report, err := c.Check(ctx)
	s.ok(err)
	require.EqualValues(s, 1, report.Resaved)
	s.ok(c.Flush(ctx))

	s.lose("cart:")
	restored, err := c.Get(ctx, "ann")
	s.ok(err)
	require.Len(s, restored.Lines, 2)
	s.ok(c.Delete(ctx, "ann"))

	// Without a database, carts have deadlines, and are swept.
	bare, err := cart.New(s.client, cart.Config{Name: "bare", IdleTTL: time.Millisecond, RedisTimeout: patience})
	s.ok(err)
	s.closeLater(bare.Close)
	s.got(bare.Update(ctx, "ann", cart.Add("bread", 1)))
	s.ok(bare.Delete(ctx, "bob"))
	require.Eventually(s, func() bool {
		return !strings.Contains(strings.Join(s.srv.Keys(s, "cart:bare:"), " "), ":c:ann")
	}, patience, 50*time.Millisecond)
	s.ok(bare.Close())

	return running{close: c.Close, figures: func() map[string]float64 {
		n := c.Stats()
		return map[string]float64{
			"reads": float64(n.Reads), "updates{outcome=applied}": float64(n.Updates), "updates{outcome=refused}": float64(n.Refused),
			"merges": float64(n.Merges), "unreadable": float64(n.Unreadable), "restores": float64(n.Restored),
			"load_errors": float64(n.LoadErrors), "saves": float64(n.Saved), "save_errors": float64(n.SaveErrors),
			"backlog":     float64(n.Backlog),
			"lost_writes": float64(n.LostWrites), "roll_calls": float64(n.RollCalls), "replica_timeouts": float64(n.ReplicaTimeouts),
		}
	}}
}
