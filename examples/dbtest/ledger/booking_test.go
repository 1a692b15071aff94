package ledger_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/internal/testkit/faultproxy"
	"github.com/shopcache/shopcache/stock"
)

func TestABadEventStopsNothingElse(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d)
		s.cfg.Stock.Shards = 1
		var mended atomic.Bool
		filled := make(chan struct{})
		s.cfg.OnEvents = func(ctx context.Context, tx *sql.Tx, events []stock.Event) error {
			<-filled // so that the bad events share a batch with good ones
			for _, e := range events {
				if e.Buyer == "named" && !mended.Load() {
					return stock.BadEvent(e, assert.AnError)
				}
			}
			return s.note(ctx, tx, events)
		}
		l := s.stock(s.open())
		s.sell(l.Store(), "ann", 5)
		for _, order := range []stock.Order{cakes("refused", 13), cakes("named", 1)} {
			_, err := l.Store().Deduct(t.Context(), order)
			require.NoError(t, err)
		}
		s.sell(l.Store(), "bob", 5)
		close(filled)

		differences := s.reconcile(l)
		require.Len(t, differences, 1)
		assert.Len(t, differences[0].DeadLetters, 2)
		assert.EqualValues(t, 10, differences[0].Database.Sold)
		assert.EqualValues(t, 10, s.count("SELECT COUNT(*) FROM seen WHERE kind = 'sold'"))
		s.await("Stats has them", func() bool { return l.Stats().DeadLetters == 2 })

		mended.Store(true)
		replayed, err := l.ReplayDeadLetters(t.Context())
		require.NoError(t, err)
		assert.Equal(t, 1, replayed)
		assert.EqualValues(t, 11, s.reconcile(l)[0].Database.Sold)
		assert.EqualValues(t, 1, s.count("SELECT COUNT(*) FROM shopcache_stock_dead_letters"))
	})
}

func TestAFailedHandlerLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d)
		var calls atomic.Int64
		s.cfg.OnEvents = func(ctx context.Context, tx *sql.Tx, events []stock.Event) error {
			err := s.note(ctx, tx, events)
			for i := range events {
				clear(events[i].Changes)
			}
			switch calls.Add(1) % 3 {
			case 1:
				panic("half done")
			case 2:
				return assert.AnError
			}
			return err
		}
		l := s.stock(s.open())
		s.sell(l.Store(), "ann", 10)
		s.expectSold(l, 10)
	})
}

func TestADatabaseThatIsDownIsCaughtUp(t *testing.T) {
	t.Parallel()
	dbtest.On(t, dbtest.Servers, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d)
		proxy, err := faultproxy.Start(d.Addr)
		require.NoError(t, err)
		t.Cleanup(proxy.Close)
		s.database.DSN = strings.Replace(d.DSN, d.Addr, proxy.Addr(), 1)
		l := s.stock(s.open())
		s.expectSold(l, 0)

		proxy.Cut()
		s.sell(l.Store(), "ann", 30)
		s.await("the lag shows", func() bool { return l.Stats().Lag == 30 && l.Store().Stats().RelayErrors > 3 })
		_, err = l.Level(t.Context(), "cake")
		require.ErrorIs(t, err, stock.ErrUnavailable)
		proxy.Restore()
		s.expectSold(l, 30)
		assert.Zero(t, l.Store().Stats().DeadLettered)
	})
}

// lossyCommits is a pool's connector. While lose is above zero, a commit happens and reports a failure.
type lossyCommits struct {
	driver driver.Driver
	dsn    string
	lose   atomic.Int64
}

// fullConn is what all three drivers have.
type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
}

type lossyConn struct {
	fullConn
	lose *atomic.Int64
}

type lossyTx struct {
	driver.Tx
	lose *atomic.Int64
}

func (l *lossyCommits) Driver() driver.Driver { return l.driver }

func (l *lossyCommits) Connect(context.Context) (driver.Conn, error) {
	conn, err := l.driver.Open(l.dsn)
	full, _ := conn.(fullConn)
	return lossyConn{full, &l.lose}, err
}

func (c lossyConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx, err := c.fullConn.BeginTx(ctx, options)
	return lossyTx{tx, c.lose}, err
}

func (tx lossyTx) Commit() error {
	if err := tx.Tx.Commit(); err != nil || tx.lose.Add(-1) < 0 {
		return err
	}
	return errors.New("the reply was lost")
}

func TestACommitWhoseReplyIsLostCountsOnce(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d)
		commits := &lossyCommits{driver: s.db.Pool.Driver(), dsn: d.DSN}
		pool := sql.OpenDB(commits)
		t.Cleanup(func() { assert.NoError(t, pool.Close()) })
		l := s.stock(s.openOn(s.redis.Client(t), pool))
		s.expectSold(l, 0)

		commits.lose.Store(4)
		s.sell(l.Store(), "ann", 20)
		s.await("the replies are lost", func() bool { return commits.lose.Load() <= 0 })
		s.expectSold(l, 20)
		assert.Positive(t, l.Stats().Repeated)
	})
}

// Two shards' transactions each lock one row, meet, and then want the other's.
func TestADeadlockIsRetried(t *testing.T) {
	t.Parallel()
	dbtest.On(t, dbtest.Servers, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d)
		s.cfg.Stock.Shards = 2
		d.Exec(t, "CREATE TABLE counters (id INT PRIMARY KEY, n INT)", "INSERT INTO counters VALUES (0, 0), (1, 0)")
		var conflicts atomic.Int64
		met := []chan struct{}{make(chan struct{}), make(chan struct{})}
		var arrive [2]sync.Once
		s.cfg.OnEvents = func(ctx context.Context, tx *sql.Tx, events []stock.Event) error {
			own := events[0].Shard
			if _, err := s.db.Exec(ctx, tx, "UPDATE counters SET n = n + 1 WHERE id = ?", own); err != nil {
				return err
			}
			arrive[own].Do(func() { close(met[own]) })
			<-met[1-own]
			if _, err := s.db.Exec(ctx, tx, "UPDATE counters SET n = n + 1 WHERE id = ?", 1-own); err != nil {
				conflicts.Add(1)
				return err
			}
			return s.note(ctx, tx, events)
		}
		l := s.stock(s.openOn(s.redis.Client(t), d.Open(t)))
		s.sell(l.Store(), "ann", 20)
		s.expectSold(l, 20)
		assert.Positive(t, conflicts.Load())
		assert.Zero(t, l.Store().Stats().RelayErrors)
	})
}

func TestASerializationFailureIsRetried(t *testing.T) {
	t.Parallel()
	d := dbtest.New(t, sqldb.PostgreSQL)
	s := newShop(t, d)
	d.Exec(t, "CREATE TABLE counter (n INT)", "INSERT INTO counter VALUES (0)",
		"DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = serializable', current_database()); END $$")
	var rival sync.Once
	var conflicts atomic.Int64
	s.cfg.OnEvents = func(ctx context.Context, tx *sql.Tx, events []stock.Event) error {
		const raise = "UPDATE counter SET n = n + 1"
		rival.Do(func() { _, _ = s.db.Pool.ExecContext(ctx, raise) }) // after this transaction's snapshot
		if _, err := tx.ExecContext(ctx, raise); err != nil {
			conflicts.Add(1)
			return err
		}
		return s.note(ctx, tx, events)
	}
	l := s.stock(s.openOn(s.redis.Client(t), d.Open(t)))
	s.sell(l.Store(), "ann", 20)
	s.expectSold(l, 20)
	assert.Positive(t, conflicts.Load())
	assert.Zero(t, l.Store().Stats().RelayErrors)
}

func TestReconcileFindsNothingDuringASale(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d)
		l := s.stock(s.open())
		var stop atomic.Bool
		var buyers errgroup.Group
		buyers.Go(func() (err error) {
			for i := 0; err == nil && !stop.Load(); i++ {
				_, err = l.Store().Deduct(t.Context(), cakes(fmt.Sprint(i), 1))
			}
			return err
		})
		for range 5 {
			assert.Empty(t, s.reconcile(l))
		}
		stop.Store(true)
		require.NoError(t, buyers.Wait())
	})
}

var oddNames = []string{
	"ann", "Ann", "ann ", "änn", "ann\x00", "\xff", "\xfe", "7", "007", "7.0", `'); --\?`, `{"a",b}`, `\x41`, "NULL", "a:b", "%41", strings.Repeat("é", 128),
}

func TestOddNamesAreKeptApart(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s, ctx := newShop(t, d), t.Context()
		s.cfg.Stock.Retention = brief
		l := s.open()
		for i, name := range oddNames {
			require.NoError(t, l.Store().Create(ctx, stock.Item{SKU: name, Units: int64(100 + i), PerBuyer: 1}))
			require.NoError(t, l.Store().Adjust(ctx, stock.Adjustment{ID: name, SKU: name, Delta: 1}))
			_, err := l.Store().Deduct(ctx, stock.Order{ID: name, Buyer: name, Lines: []stock.Line{{SKU: name, Units: 1}}})
			require.NoError(t, err)
		}
		assert.Empty(t, s.reconcile(l))
		s.awaitCompaction()

		for i, name := range oddNames {
			level, err := l.Level(ctx, name)
			require.NoError(t, err)
			assert.Equal(t, stock.Level{Available: int64(100 + i), Sold: 1}, level, "%q", name)
			assert.EqualValues(t, 1, s.count("SELECT COUNT(*) FROM shopcache_stock_orders WHERE buyer = ? AND order_id = ?", name, name), "%q", name)
			assert.EqualValues(t, 1, s.count("SELECT COUNT(*) FROM shopcache_stock_requests WHERE sku = ? AND request_id = ?", name, name), "%q", name)
			assert.EqualValues(t, 1, s.count("SELECT units FROM shopcache_stock_buyers WHERE sku = ? AND buyer = ?", name, name), "%q", name)
		}
		assert.EqualValues(t, 1, s.count("SELECT COUNT(*) FROM shopcache_stock_orders WHERE buyer = 'ann' AND state = 'sold'"), "as a person asks")
	})
}
