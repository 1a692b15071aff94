package ledger_test

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/stock"
)

func TestOpenDoesNotNeedRedis(t *testing.T) {
	t.Parallel()
	s, ctx := newShop(t, dbtest.New(t, sqldb.SQLite)), t.Context()
	first := s.stock(s.open())
	s.sell(first.Store(), "ann", 20)
	require.NoError(t, first.Close())
	s.wipe()

	client, link := s.redis.Link(t)
	link.Cut()
	require.NoError(t, s.openOn(client, s.database.Open(t)).Close())
	pool := s.database.Open(t)
	pool.SetMaxOpenConns(1)
	l := s.openOn(client, pool)
	level, err := l.Level(ctx, "cake")
	require.NoError(t, err)
	assert.EqualValues(t, 20, level.Sold)

	// Redis comes back empty, while the Ledger cannot get at its books.
	tx, err := pool.BeginTx(ctx, nil)
	require.NoError(t, err)
	require.ErrorIs(t, l.ConfirmTx(ctx, tx, "ann0", "1"), stock.ErrUnavailable)
	link.Restore()
	plain, err := stock.New(client, s.cfg.Stock)
	require.NoError(t, err)
	s.await("Redis answers", func() bool { return errors.Is(failure(plain.Lookup(ctx, "ann0", "1")), stock.ErrUnknownOrder) })
	require.NoError(t, plain.Close())
	cake := stock.Item{SKU: "cake", Units: stocked}
	require.ErrorIs(t, l.Store().Create(ctx, cake), stock.ErrUnavailable)
	require.NoError(t, tx.Rollback())

	s.await("the Store takes calls", func() bool { return l.Store().Create(ctx, cake) == nil })
	s.sell(l.Store(), "ann", 25)
	s.expectSold(l, 25)
}

// transcript is a log that a test can read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *transcript) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func TestALedgerTellsNobodyToCallRestore(t *testing.T) {
	t.Parallel()
	s := newShop(t, dbtest.New(t, sqldb.SQLite))
	var log transcript
	s.cfg.Stock.Logger = slog.New(slog.NewTextHandler(&log, nil))
	pool := s.database.Open(t)
	pool.SetMaxOpenConns(1)
	l := s.stock(s.openOn(s.redis.Client(t), pool))
	s.sell(l.Store(), "ann", 3)
	books, err := pool.Conn(t.Context()) // so that the restore cannot be over between two orders
	require.NoError(t, err)
	s.wipe()

	s.await("an order is refused", func() bool {
		_, err = l.Store().Deduct(t.Context(), cakes("ann0", 1))
		return errors.Is(err, stock.ErrLost)
	})
	require.NoError(t, books.Close())
	require.ErrorContains(t, err, "the ledger restores the store by itself")
	s.expectSold(l, 3)
	assert.Contains(t, log.String(), "lost their changes; the ledger restores")
	assert.NotContains(t, log.String(), "call Restore")
}
