package stock_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

var van = stock.Move{ID: "van 1:{a}", SKU: "cake", Units: 40}

// depot opens another store on the same Redis, which has cake but no units.
func (s *shop) depot() *shop {
	d := newShop(s.t, s.srv, stock.Config{Name: s.cfg.Name + "." + s.nameOn(0), Shards: 2, Retention: s.cfg.Retention})
	d.create(stock.Item{SKU: "cake"})
	return d
}

// failingAt returns a client that loses one step of every move, or only its reply.
func failingAt(client rueidis.Client, step string, arrives bool) rueidis.Client {
	return redistest.Tap(client, func(_ context.Context, cmds [][]string, send func()) error {
		if !trip(cmds).mentions(":moves\n", "\n"+step+"\n", "\n1\n1000000000000000") {
			send()
			return nil
		}
		if !arrives {
			return errNeverLeft
		}
		send()
		return errReplyLost
	})
}

func inTransit(t *testing.T, store *stock.Store) []stock.Transit {
	t.Helper()
	open, err := store.InTransit(t.Context())
	require.NoError(t, err)
	return open
}

func TestAMoveCountsOnceHoweverLate(t *testing.T) {
	eachShop(t, stock.Config{Retention: 100 * time.Millisecond}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "cake", Units: 45})
		d := s.depot()
		d.refusal(orderOf("ada", "cake", 1), stock.ErrInsufficient)
		winners(t, crowd(4, func(int) (stock.Receipt, error) { return stock.Receipt{}, s.Move(s.ctx, d.Store, van) }))
		d.sell(orderOf("ada", "cake", 1))
		waitUntil(t, "Retention has passed", func() bool { return errors.Is(errOf(d.Lookup(s.ctx, "ada", "order")), stock.ErrUnknownOrder) })
		require.NoError(t, s.instance().Move(s.ctx, d.instance(), van))
		s.assertLevel("cake", 5, 0, 0)
		d.assertLevel("cake", 39, 0, 1)
		assert.Empty(t, inTransit(t, s.Store))

		// Another sender has IDs of its own.
		third := s.depot()
		require.NoError(t, third.Adjust(s.ctx, stock.Adjustment{ID: "more", SKU: "cake", Delta: 40}))
		require.NoError(t, third.Move(s.ctx, d.Store, van))
		d.assertLevel("cake", 79, 0, 1)
	})
}

func TestARefusedMoveChangesNothing(t *testing.T) {
	eachShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "cake", Units: 45}, stock.Item{SKU: "tea", Units: 5})
		d, closed := s.depot(), s.depot()
		require.NoError(t, s.Move(s.ctx, d.Store, van))
		refused := func(to *stock.Store, move stock.Move, reason error, text string) {
			t.Helper()
			err := s.Move(s.ctx, to, move)
			require.ErrorIs(t, err, reason)
			require.NotErrorIs(t, err, stock.ErrOutcomeUnknown)
			require.ErrorContains(t, err, text)
		}
		one := stock.Move{ID: "2", SKU: "cake", Units: 1}
		refused(nil, one, stock.ErrInvalid, "nil")
		refused(s.instance(), one, stock.ErrInvalid, "the store that it comes from")
		refused(d.Store, stock.Move{SKU: "cake", Units: 1}, stock.ErrInvalid, "ID")
		refused(d.Store, stock.Move{ID: "2", SKU: strings.Repeat("x", 257), Units: 1}, stock.ErrInvalid, "SKU")
		for _, units := range []int64{0, -1, 1e12 + 1} {
			refused(d.Store, stock.Move{ID: "2", SKU: "cake", Units: units}, stock.ErrInvalid, "Units")
		}
		refused(d.Store, stock.Move{ID: "2", SKU: "tea", Units: 1}, stock.ErrUnknownSKU, "destination")
		refused(d.Store, stock.Move{ID: "2", SKU: "jam", Units: 1}, stock.ErrUnknownSKU, "jam")
		refused(d.Store, stock.Move{ID: van.ID, SKU: "cake", Units: 1}, stock.ErrConflict, "other Units")
		refused(closed.Store, van, stock.ErrConflict, "another destination")
		require.NoError(t, closed.Close())
		refused(closed.Store, one, stock.ErrClosed, "closed")
		short := s.Move(s.ctx, d.Store, stock.Move{ID: "2", SKU: "cake", Units: 6})
		assert.EqualValues(t, 5, refusalIn(t, short, stock.ErrInsufficient).Left)

		s.assertLevel("cake", 5, 0, 0)
		s.assertLevel("tea", 5, 0, 0)
		d.assertLevel("cake", 40, 0, 0)
		assert.Empty(t, inTransit(t, s.Store))
	})
}

func TestAMoveTellsStoresOfOneNameApart(t *testing.T) {
	t.Parallel()
	var regions [3]*shop
	for i := range regions {
		regions[i] = newShop(t, redistest.Start(t, redistest.Mini), stock.Config{Name: "shop"})
		regions[i].create(stock.Item{SKU: "cake", Units: 50})
	}
	west, east, north := regions[0], regions[1], regions[2]
	require.NoError(t, west.Move(t.Context(), east.Store, van))
	require.ErrorIs(t, west.Move(t.Context(), north.Store, van), stock.ErrConflict)
	require.NoError(t, north.Move(t.Context(), east.Store, van))
	require.NoError(t, east.Move(t.Context(), west.Store, van))
	west.assertLevel("cake", 50, 0, 0)
	east.assertLevel("cake", 90, 0, 0)
	north.assertLevel("cake", 10, 0, 0)
}

func TestAnOpenMoveOutlivesItsSKU(t *testing.T) {
	eachShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "cake", Units: 45})
		d := s.depot()
		cutOff := d.open(failingAt(d.client, "received", false), d.cfg)
		require.ErrorIs(t, s.Move(s.ctx, cutOff, van), stock.ErrOutcomeUnknown)
		assert.Equal(t, []stock.Transit{{Move: van, To: d.cfg.Name}}, inTransit(t, s.instance()))
		require.ErrorContains(t, s.remove(stock.RemoveOptions{}), "1 moves in transit")

		require.NoError(t, s.Delete(s.ctx, "cake"))
		require.NoError(t, d.Delete(s.ctx, "cake"))
		err := s.Move(s.ctx, d.Store, van)
		require.ErrorIs(t, err, stock.ErrOutcomeUnknown)
		refusalIn(t, err, stock.ErrUnknownSKU)

		require.NoError(t, d.Recreate(s.ctx, stock.Item{SKU: "cake"}))
		require.NoError(t, s.Move(s.ctx, d.Store, van))
		d.assertLevel("cake", 40, 0, 0)
		assert.Empty(t, inTransit(t, s.Store))
	})
}

func TestMovesAndDeletionsSurviveLosses(t *testing.T) {
	ledgerTogether(t, map[string]func(*testing.T){
		"a restore of both stores":      movesSurviveARestore,
		"the giver forgets":             moveIsHandedBack("sent", "sent"),
		"the receiver forgets":          moveIsHandedBack("received", "received"),
		"the giver forgets it all":      moveIsHandedBack("sent", "delivered"),
		"the receiver forgets it all":   moveIsHandedBack("received", "delivered"),
		"a deleted SKU after a restore": deletionSurvivesARestore,
	})
}

func deletionSurvivesARestore(t *testing.T) {
	s := ledgerOpen(t, redistest.Start(t, redistest.Single), stock.Config{})
	s.create("gone", 7)
	require.NoError(t, s.Delete(s.ctx, "gone"))
	s.prepare()
	s.wipe()
	s.restore()
	s.create("gone", 7)
	require.ErrorIs(t, errOf(s.Level(s.ctx, "gone")), stock.ErrUnknownSKU)
	for sku, err := range s.SKUs(s.ctx) {
		require.NoError(t, err)
		assert.Equal(t, "cake", sku)
	}
	require.NoError(t, s.Recreate(s.ctx, stock.Item{SKU: "gone", Units: 3}))
	s.agree("gone", stock.Level{Available: 3})
}

func movesSurviveARestore(t *testing.T) {
	west := ledgerOpen(t, redistest.Start(t, redistest.Single), stock.Config{})
	east := ledgerOpen(t, redistest.Start(t, redistest.Mini), stock.Config{})
	west.prepare()
	east.prepare()
	moves := []stock.Move{van, {ID: "on its way", SKU: "cake", Units: 2}, {ID: "there", SKU: "cake", Units: 1}}
	require.NoError(t, west.Move(west.ctx, east.Store, moves[0]))
	require.Error(t, west.Move(west.ctx, east.instance(failingAt(east.client, "received", false)), moves[1]))
	require.Error(t, west.instance(failingAt(west.client, "delivered", false)).Move(west.ctx, east.Store, moves[2]))
	west.agree("cake", stock.Level{Available: 45, Sold: 12})
	east.agree("cake", stock.Level{Available: 129, Sold: 12})

	west.wipe()
	east.wipe()
	require.ErrorIs(t, errOf(west.InTransit(west.ctx)), stock.ErrLost)
	restored := make(chan error)
	go func() { restored <- errOf(east.Restore(east.ctx, east.db.records)) }()
	west.restore()
	require.NoError(t, receive(t, restored))
	assert.Len(t, inTransit(t, west.Store), 2)
	for _, move := range moves {
		require.NoError(t, west.Move(west.ctx, east.Store, move))
	}
	assert.Empty(t, inTransit(t, west.Store))
	west.agree("cake", stock.Level{Available: 45, Sold: 12})
	east.agree("cake", stock.Level{Available: 131, Sold: 12})
	assert.Len(t, west.db.all(stock.KindDelivered), 3)
	assert.Equal(t, van.ID, east.db.all(stock.KindReceived)[0].RequestID)
}

// The instance that took a step has gone. Another repeats the move, and Redis then forgets the step.
// The first call got as far as last.
func moveIsHandedBack(step, last string) func(*testing.T) {
	return func(t *testing.T) {
		s := stage(t, redistest.Flush, stock.Config{Journal: true})
		require.ErrorIs(t, s.prepare()(), context.Canceled)
		other := newShop(t, redistest.Start(t, redistest.Mini), stock.Config{})
		other.create(stock.Item{SKU: "cake", Units: 50})
		move, left := func(here *stock.Store) error { return here.Move(s.ctx, other.Store, van) }, int64(48)
		if step == "received" {
			move, left = func(here *stock.Store) error { return other.Move(s.ctx, here, van) }, 128
		}
		first := s.instance(failingAt(s.client, last, true))
		if err := move(first); step == "sent" || step == last { // the receiver has no part in the third step
			require.ErrorIs(t, err, stock.ErrOutcomeUnknown)
		}
		require.NoError(t, first.Close())
		require.NoError(t, move(s.Store))
		s.scene.Strike(t)

		assert.True(t, s.restoreWith(s.Store))
		s.feed()
		s.agree("cake", stock.Level{Available: left, Sold: 12})
	}
}

// A mover has an instance of each of two stores. One of its steps fails, with or without taking effect.
type mover struct {
	stores  [2]*stock.Store
	fuse    atomic.Int64 // the steps until then
	arrives atomic.Bool
	struck  chan [][]string // the commands of that step
}

func (m *mover) around(tr trip, send func()) error {
	if !tr.mentions(":moves") || m.fuse.Add(-1) != 0 {
		send()
		return nil
	}
	if m.arrives.Load() {
		send()
	}
	m.struck <- tr
	return errReplyLost
}

// Two stores sell, and move units back and forth. Any step can be lost, or lose its reply,
// and another instance takes over. The commands of such a step arrive again at any later time.
func TestMovesConserveUnits(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		const stocked = 60
		s.scatter(stock.Item{SKU: "cake", Units: stocked})
		shops := [2]*shop{s, s.depot()}
		m := &mover{struck: make(chan [][]string, 1)}
		m.stores = [2]*stock.Store{shops[0].tapped(m.around), shops[1].tapped(m.around)}
		random := rand.New(rand.NewPCG(18, uint64(s.cfg.Shards)))
		var stragglers [][]string

		count := func() (inStores, listed int64) {
			for _, sh := range shops {
				level := sh.level("cake")
				inStores += level.Available + level.Held + level.Sold
				for _, transit := range inTransit(t, sh.Store) {
					listed += transit.Units
				}
			}
			return inStores, listed
		}
		finish := func() {
			for from, sh := range shops {
				for _, transit := range inTransit(t, sh.Store) {
					require.NoError(t, sh.Move(s.ctx, shops[1-from].Store, transit.Move))
				}
			}
			inStores, listed := count()
			require.Equal(t, [2]int64{stocked, 0}, [2]int64{inStores, listed})
		}

		for round := range s.scaled(80, 15) {
			from := random.IntN(2)
			move := stock.Move{ID: fmt.Sprint(round), SKU: "cake", Units: 1 + random.Int64N(20)}
			m.fuse.Store(1 + random.Int64N(7))
			m.arrives.Store(random.IntN(2) == 0)
			err := m.stores[from].Move(s.ctx, m.stores[1-from], move)
			if len(m.struck) > 0 {
				stragglers = append(stragglers, <-m.struck...)
			} else if !errors.Is(err, stock.ErrInsufficient) {
				require.NoError(t, err)
			}

			switch random.IntN(4) {
			case 0:
				if err := errOf(shops[from].Deduct(s.ctx, orderOf(s.nameOn(round), "cake", 1))); err != nil {
					require.ErrorIs(t, err, stock.ErrInsufficient)
				}
			case 1:
				finish()
			default:
				if len(stragglers) > 0 {
					resendStep(s, stragglers[random.IntN(len(stragglers))])
				}
			}
			inStores, listed := count()
			require.LessOrEqual(t, inStores, int64(stocked), "units exist twice in round %d", round)
			require.GreaterOrEqual(t, inStores+listed, int64(stocked), "units are missing in round %d", round)
		}
		finish()
	})
}

// resendStep sends a command again, if it is a step of a move.
func resendStep(s *shop, words []string) {
	if (trip{words}).mentions(":moves") {
		err := s.client.Do(s.ctx, s.client.B().Arbitrary(words[:3]...).Keys(words[3]).Args(words[4:]...).Build()).Error()
		if refusal, refused := rueidis.IsRedisErr(err); !refused || !refusal.IsNoScript() {
			require.NoError(s.t, err)
		}
	}
}

func TestAMoveTakesOnlyUnitsThatExist(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "cake", Units: 90})
		d := s.depot()
		s.hold(orderOf(s.nameOn(s.shardOf("cake")+1), "cake", 5))
		require.NoError(t, errOf(s.Count(s.ctx, stock.Count{ID: "shelf", SKU: "cake", OnHand: 3})))
		refusalIn(t, s.Move(s.ctx, d.Store, stock.Move{ID: "1", SKU: "cake", Units: 1}), stock.ErrInsufficient)

		// Units that arrive pay off the shortfall first.
		require.NoError(t, d.Adjust(s.ctx, stock.Adjustment{ID: "more", SKU: "cake", Delta: 3}))
		require.NoError(t, d.Move(s.ctx, s.Store, stock.Move{ID: "1", SKU: "cake", Units: 3}))
		refusalIn(t, s.Move(s.ctx, d.Store, stock.Move{ID: "1", SKU: "cake", Units: 2}), stock.ErrInsufficient)
		s.sell(orderOf("ada", "cake", 1))
		s.assertLevel("cake", 0, 5, 1)

		require.NoError(t, s.SetBackorderLimit(s.ctx, "cake", 10))
		refusalIn(t, s.Move(s.ctx, d.Store, stock.Move{ID: "1", SKU: "cake", Units: 1}), stock.ErrInsufficient)
	})
}
