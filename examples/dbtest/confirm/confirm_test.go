package confirm_test

import (
	"database/sql"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/stock"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// The shop and the Ledger share a pool of one connection. The transaction is that of docs/stock.md.
func TestTheGuidesTransactionOnOneConnection(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.d.Exec(t, "CREATE TABLE orders (id VARCHAR(9) PRIMARY KEY)")
		require.NoError(t, s.books.Close())
		ctx, db := s.ctx, s.db
		s.books = s.open(s.client, db)
		books := s.books
		require.NoError(t, errOf(s.Reserve(ctx, stock.Order{ID: "1001", Buyer: "ada", Lines: []stock.Line{{SKU: "cake", Units: 2}}})))

		tx, err := db.BeginTx(ctx, nil)
		check(err)
		defer func() { _ = tx.Rollback() }()
		_, err = tx.ExecContext(ctx, "INSERT INTO orders (id) VALUES ('1001')")
		check(err)
		check(books.ConfirmTx(ctx, tx, "ada", "1001")) // with pgx, pass shopcache.Pgx(tx)
		check(tx.Commit())

		s.settles(2)
	})
}

func TestConfirmTxCanBeRepeated(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		const odd = "a:b \x00\xff'"
		s.reserve(odd, 0)
		require.NoError(t, s.confirming(odd).Rollback())
		require.NoError(t, s.confirming(odd, odd).Commit())
		require.NoError(t, s.confirming(odd).Rollback())
		s.settles(1)
		require.NoError(t, s.confirming(odd).Commit())
		assert.Zero(t, s.verdicts())
	})
}

func TestConfirmTxRefuses(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		time.Sleep(time.Until(s.reserve("late", time.Millisecond)))
		s.reserve("off", 0)
		require.NoError(t, errOf(s.Cancel(s.ctx, "off", "1")))
		tx := s.begin()
		for buyer, want := range map[string]error{"late": stock.ErrExpired, "off": stock.ErrCancelled, "nobody": stock.ErrUnknownOrder, "": stock.ErrInvalid} {
			require.ErrorIs(t, s.books.ConfirmTx(s.ctx, tx, buyer, "1"), want)
		}
		require.NoError(t, tx.Commit())
		for _, none := range []shopcache.Tx{nil, (*sql.Tx)(nil), s.db} {
			require.ErrorIs(t, s.books.ConfirmTx(s.ctx, none, "off", "1"), stock.ErrInvalid)
		}
		s.settles(0)
		require.NoError(t, s.books.Close())
		require.ErrorIs(t, s.books.ConfirmTx(s.ctx, s.begin(), "off", "1"), stock.ErrClosed)
	})
}

func TestALongTransactionHoldsUpNothing(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		const others = 6
		for i := range others {
			s.reserve(fmt.Sprint("gone", i), brief)
			require.NoError(t, s.confirming(fmt.Sprint("gone", i)).Rollback())
		}
		deadline := s.reserve("slow", brief)
		slow := s.confirming("slow")
		time.Sleep(time.Until(deadline))
		assert.Equal(t, deadline, s.reserve("slow", brief))

		if s.d.Kind != sqldb.SQLite { // whose one writer is the slow transaction
			s.reserve("quick", 0)
			require.NoError(t, s.confirming("quick").Commit())
			s.reserve("last", brief)
			require.NoError(t, s.confirming("last").Rollback())
			s.endsAs("quick", stock.Sold)
			s.endsAs("last", stock.Expired)
			require.NoError(t, errOf(s.Return(s.ctx, stock.Return{ID: "r", Buyer: "quick", OrderID: "1", Lines: []stock.Line{{SKU: "cake", Units: 1}}, Restock: true})))
			s.until("the other verdicts are gone", func() bool { return s.verdicts() == 0 })
			assert.Zero(t, s.warnings.Load(), "no statement has waited until its time ran out")
		}
		assert.Equal(t, stock.Held, s.state("slow"))
		require.NoError(t, slow.Commit())
		s.endsAs("slow", stock.Sold)
		s.settles(1)
	})
}

func TestOtherCallsOnAPinnedHold(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		for _, buyer := range []string{"cancelled", "confirmed", "paid", "unpaid", "returned"} {
			s.reserve(buyer, 0)
		}
		require.NoError(t, s.confirming("cancelled", "confirmed").Rollback())
		extended, err := s.Extend(s.ctx, "cancelled", "1", time.Hour)
		require.NoError(t, err)
		assert.Greater(t, time.Until(extended.ExpiresAt), 59*time.Minute)
		cancelled, err := s.Cancel(s.ctx, "cancelled", "1")
		require.NoError(t, err)
		assert.Equal(t, stock.Receipt{State: stock.Cancelled, Lines: extended.Lines, Payload: "for cancelled"}, cancelled)
		require.NoError(t, errOf(s.Confirm(s.ctx, "confirmed", "1")))

		require.NoError(t, s.confirming("returned").Commit())
		require.NoError(t, errOf(s.Return(s.ctx, stock.Return{ID: "r", Buyer: "returned", OrderID: "1", Lines: extended.Lines, Restock: true})))

		cfg := s.cfg
		cfg.RedisTimeout = 400 * time.Millisecond
		hasty := s.plain(cfg)
		undecided := func(buyer string) *sql.Tx {
			tx := s.confirming(buyer)
			require.ErrorIs(t, errOf(hasty.Cancel(s.ctx, buyer, "1")), stock.ErrOutcomeUnknown)
			require.ErrorIs(t, errOf(hasty.Confirm(s.ctx, buyer, "1")), stock.ErrUnavailable)
			require.ErrorIs(t, errOf(hasty.Extend(s.ctx, buyer, "1", time.Hour)), stock.ErrUnavailable)
			return tx
		}
		require.NoError(t, undecided("paid").Commit())
		require.ErrorIs(t, errOf(s.Cancel(s.ctx, "paid", "1")), stock.ErrConfirmed)
		require.NoError(t, undecided("unpaid").Rollback())
		require.ErrorIs(t, errOf(s.Confirm(s.ctx, "unpaid", "1")), stock.ErrCancelled)
		s.settles(2)
	})
}

// ConfirmTx stalls between its pin and its statement, while the hold ends. The caller then commits in spite of the error.
func TestAStalledConfirmTxSellsNothing(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		cancel := func(buyer string) { require.NoError(t, errOf(s.Cancel(s.ctx, buyer, "1"))) }
		for _, c := range []struct {
			buyer     string
			ttl       time.Duration
			meanwhile func(buyer string)
			want      error
		}{
			{"expired", brief, func(buyer string) { s.endsAs(buyer, stock.Expired) }, stock.ErrExpired},
			{"cancelled", 0, cancel, stock.ErrCancelled},
			{"pruned", 0, func(buyer string) { cancel(buyer); s.settles(0) }, stock.ErrCancelled},
		} {
			s.reserve(c.buyer, c.ttl)
			tx, stall := s.begin(), sync.OnceFunc(func() { c.meanwhile(c.buyer) })
			err := s.books.ConfirmTx(s.ctx, hooked{tx, func() error { stall(); return nil }}, c.buyer, "1")
			require.ErrorIs(t, err, c.want, c.buyer)
			_ = tx.Commit() // PostgreSQL refuses after a failed statement
		}
		s.settles(0)
	})
}

// The first hold's verdict is still in the table when the second is pinned, since its event is not booked.
func TestAnIDThatIsUsedAgainHasAVerdictOfItsOwn(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d, stock.Config{Retention: 50 * time.Millisecond})
		resume := s.pauseBooking()
		forgotten := func() bool { return s.state("ada") == "" }
		s.reserve("ada", 0)
		require.NoError(t, s.confirming("ada").Commit())
		s.until("the sale is forgotten", forgotten)

		s.reserve("ada", brief)
		require.NoError(t, s.confirming("ada").Rollback())
		s.until("the expiry is forgotten", forgotten)

		s.reserve("ada", 0)
		require.NoError(t, s.confirming("ada").Commit())
		s.until("the second sale is forgotten", forgotten)
		time.Sleep(2 * time.Second) // in which they could be deleted
		assert.Equal(t, 3, s.verdicts())
		resume()
		s.settles(2)
	})
}

func TestCloseCarriesWhatHasCommitted(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.reserve("ada", 0)
		tx := s.confirming("ada")
		time.Sleep(time.Second) // by when the Ledger seldom looks for verdicts
		require.NoError(t, tx.Commit())
		require.NoError(t, s.books.Close())
		assert.Equal(t, stock.Sold, s.state("ada"))
	})
}

func TestTransactionMayHaveAnotherSearchPath(t *testing.T) {
	t.Parallel()
	s := newShop(t, dbtest.New(t, sqldb.PostgreSQL), stock.Config{})
	s.d.Exec(t, "CREATE SCHEMA tenant", "CREATE TABLE tenant.shopcache_verdicts (LIKE shopcache_verdicts INCLUDING ALL)")
	s.reserve("ada", 0)

	tx := s.confirming()
	_, err := tx.ExecContext(s.ctx, "SET LOCAL search_path = tenant")
	require.NoError(t, err)
	require.NoError(t, s.books.ConfirmTx(s.ctx, tx, "ada", "1"))
	require.NoError(t, tx.Commit())
	s.settles(1)
}

func TestConfirmTxWithPgx(t *testing.T) {
	t.Parallel()
	s := newShop(t, dbtest.New(t, sqldb.PostgreSQL), stock.Config{})
	conn := s.d.Pgx(t)
	for _, buyer := range []string{"paid", "unpaid", "stalled"} {
		s.reserve(buyer, 0)
		tx, err := conn.Begin(s.ctx)
		require.NoError(t, err)
		switch buyer {
		case "paid":
			require.NoError(t, s.books.ConfirmTx(s.ctx, shopcache.Pgx(tx), buyer, "1"))
			require.NoError(t, tx.Commit(s.ctx))
		case "unpaid":
			require.NoError(t, s.books.ConfirmTx(s.ctx, shopcache.Pgx(tx), buyer, "1"))
			require.NoError(t, tx.Rollback(s.ctx))
			require.NoError(t, errOf(s.Cancel(s.ctx, buyer, "1")))
		default:
			stalled := hooked{shopcache.Pgx(tx), func() error { return errOf(s.Cancel(s.ctx, buyer, "1")) }}
			require.ErrorIs(t, s.books.ConfirmTx(s.ctx, stalled, buyer, "1"), stock.ErrCancelled)
			require.NoError(t, tx.Rollback(s.ctx))
		}
	}
	s.settles(1)
}
