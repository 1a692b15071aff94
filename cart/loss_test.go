package cart_test

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// instance opens a Store with the default config. db may be nil.
func instance(t *testing.T, client rueidis.Client, db *database) (*shop, *logbook) {
	log := &logbook{}
	cfg := cart.Config{Name: "shop", Logger: slog.New(slog.NewTextHandler(log, nil))}
	if db != nil {
		cfg.Database = db
	}
	store, err := cart.New(client, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return &shop{Store: store, t: t, cfg: cfg, client: client}, log
}

// insist repeats an update, as a shop would, while Redis is being replaced.
func (s *shop) insist(owner string, ops ...cart.Op) string {
	s.t.Helper()
	ops = append(ops, cart.Once(time.Now().String()))
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		c, err := s.Update(s.t.Context(), owner, ops...)
		passing := errors.Is(err, cart.ErrUnavailable) || errors.Is(err, cart.ErrOutcomeUnknown)
		if !passing || time.Now().After(deadline) {
			require.NoError(s.t, err)
			return brief(c.Lines)
		}
	}
}

func eachLoss(t *testing.T, test func(*testing.T, *redistest.Scene)) {
	for _, fault := range []redistest.Fault{redistest.CutOffReplica, redistest.OldSnapshot, redistest.Flush} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			test(t, redistest.StartScene(t, redistest.OneAddress, fault))
		})
	}
}

func TestIdleInstancesHandBackChangesMergesAndDeletes(t *testing.T) {
	t.Parallel()
	for name, saved := range map[string]bool{"no database": false, "database": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachLoss(t, func(t *testing.T, scene *redistest.Scene) {
				var db *database
				if saved {
					db = newDatabase()
					db.onSave(func([]cart.Record) error { return errDatabase })
				}
				a, _ := instance(t, scene.Client(t), db)
				b, _ := instance(t, scene.Client(t), db)
				for _, owner := range []string{"ada", "guest", "gone"} {
					a.insist(owner, cart.Add("bun", 1))
				}
				b.insist("bob", cart.Add("bun", 1))
				scene.Mark(t)
				a.insist("gone", cart.Add("pie", 1))
				b.insist("ada", cart.Add("cake", 1))
				a.merge("guest", "ada", cart.MergeAdd)
				if err := b.Delete(t.Context(), "gone"); !errors.Is(err, cart.ErrPending) {
					require.NoError(t, err)
				}

				scene.Strike(t)
				newcomer, _ := instance(t, scene.Client(t), db)
				assert.Equal(t, "bun=2 cake=1 tea=1", newcomer.insist("ada", cart.Add("tea", 1)))
				assert.Equal(t, "bun=2 cake=1 tea=1", brief(newcomer.merge("guest", "ada", cart.MergeAdd).Cart.Lines))
				newcomer.holds("gone", "")
				newcomer.holds("bob", "bun=1")
				assert.Positive(t, a.Stats().LostWrites)
				if saved {
					db.mend()
					newcomer.flush()
					assert.Contains(t, db.row("bob").Data, "\nbun: 1 ")
					assert.NotZero(t, db.row("gone").Version)
				}
			})
		})
	}
}

// The repeat finds the guest's cart empty. Handing back only that would leave the lines in neither cart.
func TestARepeatedMergeHandsBackBothCarts(t *testing.T) {
	t.Parallel()
	eachLoss(t, func(t *testing.T, scene *redistest.Scene) {
		gone, _ := instance(t, scene.Client(t), nil)
		s, _ := instance(t, scene.Client(t), nil)
		s.insist("guest", cart.Add("bun", 1))
		scene.Mark(t)
		gone.merge("guest", "ada", cart.MergeAdd)
		require.NoError(t, gone.Close())
		assert.Equal(t, "bun=1", brief(s.merge("guest", "ada", cart.MergeAdd).Cart.Lines))

		scene.Strike(t)
		assert.Equal(t, "bun=1 tea=1", s.insist("ada", cart.Add("tea", 1)))
		s.holds("guest", "")
	})
}

func TestAWriteRightAfterAWipeBuildsOnTheLostCart(t *testing.T) {
	t.Parallel()
	for name, db := range map[string]*database{"no database": nil, "database": newDatabase()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			srv := redistest.Start(t, redistest.Single)
			s, _ := instance(t, srv.Client(t), db)
			s.insist("ada", cart.Add("cake", 1))
			srv.OnEach(t, "FLUSHALL")
			assert.Equal(t, "cake=1 tea=1", s.insist("ada", cart.Add("tea", 1)))
			srv.OnEach(t, "FLUSHALL")
			s.holds("ada", "cake=1 tea=1")
		})
	}
}

func TestACartOlderThanItsRowIsRestoredThoughNobodySawTheLoss(t *testing.T) {
	t.Parallel()
	eachLoss(t, func(t *testing.T, scene *redistest.Scene) {
		db := newDatabase()
		gone, _ := instance(t, scene.Client(t), db)
		gone.insist("saved", cart.Add("bun", 1))
		gone.flush()
		owners := []string{"saved", "unsaved", "idle"}
		gone.addToAll([]string{"unsaved", "idle", "deleted"})
		gone.get("new")
		scene.Mark(t)
		for _, owner := range append(owners, "new") {
			gone.insist(owner, cart.Add("cake", 1))
		}
		require.NoError(t, gone.Delete(t.Context(), "deleted"))
		require.NoError(t, gone.Close())

		scene.Strike(t)
		// The check waits for its turn, so at first each call must find out for itself.
		admin, turn := scene.Server.Client(t), gone.TurnKey("check")
		require.NoError(t, admin.Do(t.Context(), admin.B().Set().Key(turn).Value("another").Build()).Error())
		s, _ := instance(t, scene.Client(t), db)
		for _, owner := range owners[:2] {
			assert.Equal(t, "bun=1 cake=1 tea=1", s.insist(owner, cart.Add("tea", 1)))
		}
		s.flush()
		assert.Contains(t, db.row("saved").Data, "\ncake: 1 ")

		require.NoError(t, admin.Do(t.Context(), admin.B().Del().Key(turn).Build()).Error())
		eventually(t, func() bool { return !s.InDoubt(t.Context()) })
		s.holds("idle", "bun=1 cake=1")
		s.holds("new", "cake=1")
		s.holds("deleted", "")
		db.fail()
		s.holds("saved", "bun=1 cake=1 tea=1")
		db.mend()
	})
}

func TestAnIdleInstanceRaisesTheDoubtForOneThatTheReplicaNeverKnew(t *testing.T) {
	t.Parallel()
	scene, db := redistest.StartScene(t, redistest.OneAddress, redistest.CutOffReplica), newDatabase()
	var beats atomic.Int64
	idle, _ := instance(t, redistest.Tap(scene.Client(t), func(_ context.Context, cmds [][]string, send func()) error {
		send()
		if cmds[0][0] == "DEL" {
			beats.Add(1)
		}
		return nil
	}), db)
	idle.insist("ada", cart.Add("bun", 1))
	idle.flush()
	scene.Mark(t)
	marked := beats.Load()
	passing, _ := instance(t, scene.Client(t), db)
	passing.insist("ada", cart.Add("cake", 1))
	require.NoError(t, passing.Close())
	eventually(t, func() bool { return beats.Load() > marked+2 })

	scene.Strike(t)
	assert.Equal(t, "bun=1 cake=1 tea=1", idle.insist("ada", cart.Add("tea", 1)))
}

func TestAFailoverThatLostNothingNeedsNoDatabase(t *testing.T) {
	t.Parallel()
	scene, db := redistest.StartScene(t, redistest.OneAddress, redistest.CleanFailover), newDatabase()
	s, _ := instance(t, scene.Client(t), db)
	s.insist("ada", cart.Add("cake", 1))
	loads := db.loads.Load()
	scene.Strike(t)
	assert.Equal(t, "cake=1 tea=1", s.insist("ada", cart.Add("tea", 1)))
	assert.Equal(t, loads, db.loads.Load())
	assert.Zero(t, s.Stats().LostWrites)
	assert.Positive(t, s.Stats().RollCalls)
}

func TestCartsThatCannotBeHandedBackAreLogged(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	s, log := instance(t, srv.Client(t), nil)
	s.insist("ada", cart.Add("cake", 1))
	s.ForgetLatest()
	s.insist("bob", cart.Add("cake", 1))
	srv.OnEach(t, "FLUSHALL")
	assert.Equal(t, "cake=2", s.insist("bob", cart.Add("cake", 1)))
	assert.Equal(t, 1, log.count("carts_handed_back=1 carts_known_lost=1"))
}

func TestAStalledReplicaFailsChangesAndNotReads(t *testing.T) {
	t.Parallel()
	scene := redistest.StartScene(t, redistest.OneAddress, redistest.LaggingReplica)
	s, _ := instance(t, scene.Client(t), nil)
	s.insist("ada", cart.Add("cake", 1))
	scene.Mark(t)
	_, err := s.Update(t.Context(), "ada", cart.Add("tea", 1))
	assert.ErrorIs(t, err, cart.ErrOutcomeUnknown)
	assert.ErrorContains(t, err, "MinReplicas")
	assert.Positive(t, s.Stats().ReplicaTimeouts)
	s.holds("ada", "cake=1 tea=1")
	open(t, scene.Server, cart.Config{MinReplicas: -1}).update("ada", cart.Add("tea", 1))
}
