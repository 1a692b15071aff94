package confirm_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/stock"
)

// lockTimeouts counts the statements that PostgreSQL ends, and logs, because they met a locked verdict.
type lockTimeouts struct{ atomic.Int64 }

func (*lockTimeouts) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (l *lockTimeouts) TraceQueryEnd(_ context.Context, _ *pgx.Conn, end pgx.TraceQueryEndData) {
	if refusal, ok := errors.AsType[*pgconn.PgError](end.Err); ok && refusal.Code == "55P03" {
		l.Add(1)
	}
}

// Instances carry the same verdicts, so one often meets a row that another is marking.
func TestALockedVerdictCausesNoErrorInPostgreSQL(t *testing.T) {
	t.Parallel()
	s := newShop(t, dbtest.New(t, sqldb.PostgreSQL), stock.Config{})
	require.NoError(t, s.books.Close())
	config, err := pgx.ParseConfig(s.d.DSN)
	require.NoError(t, err)
	timeouts := new(lockTimeouts)
	config.Tracer = timeouts
	pool := stdlib.OpenDB(*config)
	t.Cleanup(func() { _ = pool.Close() })
	s.books = s.open(s.client, pool)
	s.reserve("locked", 0)
	s.reserve("free", 0)

	// While the test has the Ledger's only connection, the Ledger cannot get to the row first.
	conn, err := pool.Conn(s.ctx)
	require.NoError(t, err)
	require.NoError(t, s.confirming("locked", "free").Commit())
	rival := s.begin()
	_, err = rival.ExecContext(s.ctx, "SELECT 1 FROM shopcache_verdicts WHERE buyer = 'locked' FOR UPDATE")
	require.NoError(t, err)
	require.NoError(t, conn.Close())

	s.until("the free verdict is gone", func() bool { return s.verdicts() == 1 })
	assert.Zero(t, timeouts.Load())
	require.NoError(t, rival.Rollback())
	s.settles(2)
}
