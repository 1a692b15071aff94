package lostwrites

import (
	"context"
	"flag"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
	"github.com/shopcache/shopcache/stock"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "10") // these tests mostly wait
	redistest.Main(m)
}

// eachScene opens a shop with one instance, sells 20 of 100 cakes, and caches a price of 450.
func eachScene(t *testing.T, faults []redistest.Fault, test func(*testing.T, *redistest.Scene, *instance, *database)) {
	for _, deployment := range []redistest.Deployment{redistest.UnderSentinel, redistest.InCluster, redistest.OneAddress} {
		for _, fault := range faults {
			t.Run(string(deployment)+"/"+string(fault), func(t *testing.T) {
				t.Parallel()
				scene, db := redistest.StartScene(t, deployment, fault), &database{carts: map[string]cart.Record{}}
				db.price.Store(450)
				witness := start(t, scene.Client(t), db)
				insist(t, witness.stockUp)
				require.Equal(t, 20, witness.sell(t, 0, 20))
				insist(t, func(ctx context.Context) error {
					return witness.ids.Rebuild(ctx, func(yield func(string, error) bool) { yield("old", nil) })
				})
				witness.addToCart(t, "bread")
				insist(t, func(ctx context.Context) error {
					_, err := witness.prices.Get(ctx, 7)
					if in, _ := witness.prices.Inspect(ctx, 7); !in.InRedis {
						return witness.prices.Refresh(ctx, 7)
					}
					return err
				})
				test(t, scene, witness, db)
			})
		}
	}
}

func TestANewInstanceGetsNoWrongAnswerAfterALoss(t *testing.T) {
	t.Parallel()
	faults := []redistest.Fault{redistest.CutOffReplica, redistest.OldSnapshot, redistest.Flush, redistest.EmptyRestart}
	eachScene(t, faults, func(t *testing.T, scene *redistest.Scene, witness *instance, db *database) {
		scene.Mark(t)
		require.Equal(t, 80, witness.sell(t, 20, 100))
		db.price.Store(500)
		insist(t, func(ctx context.Context) error { return witness.prices.Invalidate(ctx, 7) })
		insist(t, func(ctx context.Context) error { return witness.ids.Add(ctx, "new") })
		witness.addToCart(t, "cake")
		var held *lock.Lock
		insist(t, func(ctx context.Context) (err error) {
			held, err = witness.locks.Acquire(ctx, "report")
			return err
		})

		scene.Strike(t)
		newcomer := start(t, scene.Client(t), db)
		var first sync.WaitGroup // each package's call is its first, and none gives another the time
		first.Go(func() {
			_ = newcomer.stockUp(t.Context())
			for buyer := 100; buyer < 140; buyer++ {
				assert.Error(t, newcomer.buy(t.Context(), buyer), "a 101st cake was sold")
			}
		})
		first.Go(func() { assert.Equal(t, 500, newcomer.strictPrice(t)) })
		first.Go(func() { assert.Len(t, newcomer.addToCart(t, "tea").Lines, 3) })
		first.Go(func() {
			if _, err := newcomer.locks.TryAcquire(t.Context(), "report"); err == nil {
				assert.Error(t, held.Context().Err(), "the lock has two holders")
			}
		})
		first.Wait()

		insist(t, func(ctx context.Context) error { return newcomer.ids.Add(ctx, "newer") })
		assert.True(t, newcomer.ids.MayContain(t.Context(), "new"))
		assert.Zero(t, newcomer.sell(t, 140, 160)+witness.sell(t, 160, 180))
		assert.Positive(t, witness.stock.Stats().LostWrites)
	})
}

func TestAStalledReplicaConfirmsNothingThatItsPromotionCouldLose(t *testing.T) {
	t.Parallel()
	eachScene(t, []redistest.Fault{redistest.LaggingReplica}, func(t *testing.T, scene *redistest.Scene, witness *instance, db *database) {
		scene.Mark(t)
		err := witness.buy(t.Context(), 20)
		assert.ErrorIs(t, err, stock.ErrOutcomeUnknown)
		assert.Equal(t, 450, witness.strictPrice(t), "reads go on")

		scene.Strike(t)
		assert.Equal(t, 80, start(t, scene.Client(t), db).sell(t, 20, 120))
	})
}

func TestAFailoverThatLosesNothingNeedsNoOperator(t *testing.T) {
	t.Parallel()
	faults := []redistest.Fault{redistest.CleanFailover, redistest.PlannedFailover, redistest.FrozenPrimary}
	eachScene(t, faults, func(t *testing.T, scene *redistest.Scene, witness *instance, db *database) {
		scene.Strike(t)
		assert.Equal(t, 80, witness.sell(t, 20, 120))
		assert.Len(t, witness.addToCart(t, "tea").Lines, 2)
		insist(t, func(ctx context.Context) error {
			return witness.locks.Do(ctx, "report", func(context.Context) error { return nil })
		})

		loads := db.loads.Load()
		assert.Equal(t, 450, start(t, scene.Client(t), db).strictPrice(t))
		assert.Equal(t, loads, db.loads.Load(), "the entry was loaded again")
		assert.Zero(t, witness.stock.Stats().LostWrites)
	})
}
