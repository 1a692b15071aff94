package confirm_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/internal/testkit/faultproxy"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

var errDead = &net.OpError{Op: "dial", Err: errors.New("refused by the test")}

func mentions(cmds [][]string, text string) bool {
	return slices.ContainsFunc(cmds, func(cmd []string) bool { return strings.Contains(strings.Join(cmd, " "), text) })
}

// pauseBooking replaces the Ledger with one that cannot read the journal until resume.
func (s *shop) pauseBooking() (resume func()) {
	s.t.Helper()
	require.NoError(s.t, s.books.Close())
	var paused atomic.Bool
	s.books = s.open(redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
		if paused.Load() && mentions(cmds, "}:lease:") {
			return errDead
		}
		send()
		return nil
	}), s.d.Open(s.t))
	paused.Store(true)
	return func() { paused.Store(false) }
}

// checkOutAndDie runs a checkout on an instance that dies after so many steps. A step is a
// call on the order in Redis, its reply, the statement or the commit.
func (s *shop) checkOutAndDie(buyer string, steps int64) (committed, died bool) {
	s.t.Helper()
	var taken atomic.Int64
	step := func() error {
		if taken.Add(1) > steps {
			return errDead
		}
		return nil
	}
	books := s.open(redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
		if !mentions(cmds, "}:o:") {
			send()
			return nil
		}
		if !mentions(cmds, "}:o:"+buyer+":") || step() != nil {
			return errDead // it does no work for the instances that died before it
		}
		send()
		if step() != nil {
			return errors.New("reply lost by the test")
		}
		return nil
	}), s.d.Open(s.t))
	defer func() { _ = books.Close() }()

	s.reserve(buyer, brief)
	tx := s.begin()
	defer func() { _ = tx.Rollback() }()
	if books.ConfirmTx(s.ctx, hooked{tx, step}, buyer, "1") != nil || step() != nil {
		return false, true
	}
	require.NoError(s.t, tx.Commit())
	s.until("it has died or finished", func() bool { return taken.Load() > steps || books.Store().Stats().Confirmed > 0 })
	return true, books.Store().Stats().Confirmed == 0
}

func TestAnInstanceDiesAtEveryStep(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.reserve("warm", 0) // so that no step is repeated to load its script
		require.NoError(t, s.confirming("warm").Commit())
		s.settles(1)
		require.NoError(t, s.books.Close())

		ends, sold := map[string]stock.State{}, int64(1)
		for steps, died := int64(0), true; died; steps++ {
			buyer := fmt.Sprint("buyer", steps)
			var committed bool
			committed, died = s.checkOutAndDie(buyer, steps)
			ends[buyer] = stock.Expired
			if committed {
				ends[buyer] = stock.Sold
				sold++
				// The next instance must not find this one's verdict in its batches.
				s.d.Exec(t, "UPDATE shopcache_verdicts SET carried = 2")
			}
		}
		assert.Greater(t, sold, int64(4))
		s.d.Exec(t, "UPDATE shopcache_verdicts SET carried = 0")
		s.books = s.open(s.client, s.d.Open(t))
		for buyer, want := range ends {
			s.endsAs(buyer, want)
		}
		s.settles(sold)
	})
}

func eachServer(t *testing.T, test func(*testing.T, *shop)) {
	t.Helper()
	t.Parallel()
	dbtest.On(t, dbtest.Servers, func(t *testing.T, d dbtest.Database) { test(t, newShop(t, d, stock.Config{})) })
}

func TestTheVictimOfADeadlockRunsAgain(t *testing.T) {
	eachServer(t, func(t *testing.T, s *shop) {
		buyers := []string{"ada", "bob"}
		var txs []*sql.Tx
		for _, buyer := range buyers {
			s.reserve(buyer, 0)
			txs = append(txs, s.confirming(buyer))
		}
		results := make(chan error)
		for i, tx := range txs {
			go func() {
				defer func() { _ = tx.Rollback() }()
				results <- s.books.ConfirmTx(s.ctx, tx, buyers[1-i], "1")
			}()
		}
		err := errors.Join(<-results, <-results)
		require.True(t, sqldb.Conflict(err), err)
		require.NoError(t, s.confirming(buyers...).Commit())
		s.settles(2)
	})
}

func TestACommitThatCannotBeSerializedSellsNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t, dbtest.New(t, sqldb.PostgreSQL), stock.Config{})
	s.d.Exec(t, "CREATE TABLE orders (n BIGINT)")
	var txs []*sql.Tx
	for _, buyer := range []string{"ada", "bob"} {
		s.reserve(buyer, brief)
		tx, err := s.db.BeginTx(s.ctx, &sql.TxOptions{Isolation: sql.LevelSerializable})
		require.NoError(t, err)
		require.NoError(t, errOf(tx.ExecContext(s.ctx, "INSERT INTO orders SELECT COUNT(*) FROM orders")))
		require.NoError(t, s.books.ConfirmTx(s.ctx, tx, buyer, "1"))
		txs = append(txs, tx)
	}
	require.NoError(t, txs[0].Commit())
	require.True(t, sqldb.Conflict(txs[1].Commit()))
	s.endsAs("ada", stock.Sold)
	s.endsAs("bob", stock.Expired)
	s.settles(1)
}

func TestACommitWhoseReplyIsLostSells(t *testing.T) {
	eachServer(t, func(t *testing.T, s *shop) {
		proxy, err := faultproxy.Start(s.d.Addr)
		require.NoError(t, err)
		t.Cleanup(proxy.Close)
		proxied := s.d
		proxied.DSN = strings.Replace(s.d.DSN, s.d.Addr, proxy.Addr(), 1)
		s.db = proxied.Open(t)

		s.reserve("ada", 0)
		tx := s.confirming("ada")
		proxy.LoseReplies()
		require.Error(t, tx.Commit())
		proxy.Restore()
		require.ErrorIs(t, errOf(s.Cancel(s.ctx, "ada", "1")), stock.ErrConfirmed)
		s.settles(1)
	})
}

func TestARestoreBringsPinsBack(t *testing.T) {
	eachServer(t, func(t *testing.T, s *shop) {
		s.reserve("paid", brief)
		paid := s.confirming("paid")
		deadline := s.reserve("unpaid", brief)
		unpaid := s.confirming("unpaid")
		s.srv.OnEach(t, "FLUSHALL")
		time.Sleep(time.Until(deadline))

		s.until("the holds are back", func() bool { return s.state("paid") != "" && s.state("unpaid") != "" })
		assert.Equal(t, stock.Held, s.state("paid"))
		require.NoError(t, paid.Commit())
		require.NoError(t, unpaid.Rollback())
		s.endsAs("paid", stock.Sold)
		s.endsAs("unpaid", stock.Expired)
		s.settles(1)
	})
}

func TestACommittedVerdictOutlivesItsPin(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.reserve("held", 0)
		s.reserve("cancelled", 0)
		tx := s.confirming("held", "cancelled")
		s.losePins()
		require.NoError(t, errOf(s.Cancel(s.ctx, "cancelled", "1")))
		require.NoError(t, tx.Commit())
		s.settles(2)
		assert.Equal(t, stock.Sold, s.state("cancelled"))
	})
}

// Redis restarts from a snapshot that lacks the hold. No event was booked and no instance
// is left, so only the verdict knows of the sale.
func TestACommittedVerdictOutlivesItsHold(t *testing.T) {
	t.Parallel()
	scene := redistest.StartScene(t, redistest.OneAddress, redistest.OldSnapshot)
	s := newShopOn(t, dbtest.New(t, sqldb.SQLite), scene.Server, stock.Config{})
	s.settles(0)
	s.pauseBooking()
	scene.Mark(t)
	s.reserve("ada", 0)
	require.NoError(t, s.confirming("ada").Commit())
	require.NoError(t, shopcache.Close(s.books, s.Store))
	scene.Strike(t)

	s.client = scene.Client(t)
	s.books, s.Store = s.open(s.client, s.d.Open(t)), s.plain(s.cfg)
	s.settles(1)
	receipt, err := s.Lookup(s.ctx, "ada", "1")
	require.NoError(t, err)
	assert.Equal(t, stock.Receipt{State: stock.Sold, Lines: []stock.Line{{SKU: "cake", Units: 1}}, Payload: "for ada"}, receipt)
}
