package confirm_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

func cakes(units int64) []stock.Line { return []stock.Line{{SKU: "cake", Units: units}} }

// losePins takes the pins out of Redis, as a failover would that their instance did not survive.
func (s *shop) losePins() {
	s.t.Helper()
	for _, key := range s.srv.Keys(s.t, "stock:shop:") {
		if strings.Contains(key, "}:o:") {
			stored, err := s.client.Do(s.ctx, s.client.B().Get().Key(key).Build()).ToString()
			require.NoError(s.t, err)
			s.srv.OnEach(s.t, "SET", key, strings.Replace(stored, " pin=open", "", 1))
		}
	}
}

func TestACommittedVerdictOutlivesAnAmendment(t *testing.T) {
	t.Parallel()
	for name, retention := range map[string]time.Duration{"within Retention": time.Hour, "after Retention": time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, dbtest.New(t, sqldb.SQLite), stock.Config{Retention: retention})
			s.reserve("ada", 0)
			tx := s.confirming("ada")
			s.losePins()
			require.NoError(t, errOf(s.Amend(s.ctx, stock.Amendment{ID: "more", Buyer: "ada", OrderID: "1", Lines: cakes(5)})))
			require.NoError(t, tx.Commit())
			s.settles(1)
			receipt, err := s.books.Store().Lookup(s.ctx, "ada", "1")
			require.NoError(t, err)
			assert.Equal(t, stock.Receipt{State: stock.Sold, Lines: cakes(1), Payload: "for ada"}, receipt)
		})
	}
}

// notCarrying returns a client that cannot change ada's order by a verdict while held is set.
func notCarrying(client rueidis.Client, held *atomic.Bool) rueidis.Client {
	return redistest.Tap(client, func(_ context.Context, cmds [][]string, send func()) error {
		if held.Load() && mentions(cmds, "}:o:ada:") && (mentions(cmds, `"word":"sold"`) || mentions(cmds, `"word":"confirmed"`)) {
			return errDead
		}
		send()
		return nil
	})
}

// bystander returns a client that reads neither ada's order, nor the journal, nor the
// shards' doubts while blind is set. Open needs the doubts, so those wait for opened too.
func bystander(client rueidis.Client, blind, opened *atomic.Bool) rueidis.Client {
	sees := func(cmd []string) bool {
		readsOrder := len(cmd) == 6 && strings.Contains(cmd[4], "}:o:ada:")
		readsDoubts := opened.Load() && cmd[0] == "ZRANGEBYSCORE" && strings.HasSuffix(cmd[1], ":doubts")
		readsJournal := mentions([][]string{cmd}, "}:lease:") && !slices.Contains(cmd, "add")
		return readsOrder || readsDoubts || readsJournal
	}
	return redistest.Tap(client, func(_ context.Context, cmds [][]string, send func()) error {
		if blind.Load() && slices.ContainsFunc(cmds, sees) {
			return errDead
		}
		send()
		return nil
	})
}

// A transaction commits, and its instance dies with Redis before anything is booked. The next
// instance is slow to carry the verdict, and a rival wants every cake.
func TestACommittedVerdictKeepsItsUnitsOffSale(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault         redistest.Fault
		holdSurvives  bool
		rivalsRunning bool
	}{
		"the hold is wiped":               {fault: redistest.Flush},
		"the pin is wiped":                {fault: redistest.Flush, holdSurvives: true},
		"the snapshot lacks the hold":     {fault: redistest.OldSnapshot},
		"the snapshot lacks the pin":      {fault: redistest.OldSnapshot, holdSurvives: true},
		"the rival's instance is running": {fault: redistest.OldSnapshot, rivalsRunning: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scene := redistest.StartScene(t, redistest.OneAddress, c.fault)
			s := newShopOn(t, dbtest.New(t, sqldb.SQLite), scene.Server, stock.Config{})
			var held, blind, opened atomic.Bool
			held.Store(true)
			if c.holdSurvives {
				s.reserve("ada", 0)
			}
			require.NoError(t, errOf(s.books.Reconcile(s.ctx)))
			s.client = notCarrying(s.client, &held)
			s.pauseBooking()
			scene.Mark(t)
			s.reserve("ada", 0)
			require.NoError(t, s.confirming("ada").Commit())

			require.NoError(t, shopcache.Close(s.books, s.Store))
			if c.rivalsRunning {
				blind.Store(true)
				s.books = s.open(bystander(notCarrying(scene.Client(t), &held), &blind, &opened), s.d.Open(t))
				opened.Store(true)
				scene.Strike(t)
			} else {
				scene.Strike(t)
				s.client = scene.Client(t)
				early := s.plain(s.cfg) // it takes the roll call, and has no database to ask
				_, _ = early.Level(s.ctx, "cake")
				require.NoError(t, early.Close())
				s.books = s.open(notCarrying(s.client, &held), s.d.Open(t))
			}

			if c.holdSurvives {
				require.ErrorIs(t, errOf(s.books.Store().Cancel(s.ctx, "ada", "1")), stock.ErrConfirmed)
			}
			var err error
			s.until("the rival has an answer", func() bool {
				_, err = s.books.Store().Deduct(s.ctx, stock.Order{ID: "1", Buyer: "rival", Lines: cakes(stocked)})
				if errors.Is(err, stock.ErrLost) {
					blind.Store(false)
				}
				return !errors.Is(err, shopcache.ErrUnavailable) && !errors.Is(err, stock.ErrOutcomeUnknown)
			})
			require.ErrorIs(t, err, stock.ErrInsufficient)
			held.Store(false)
			s.Store = s.books.Store()
			s.settles(1)
		})
	}
}
