package fence_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/lock"
	"github.com/shopcache/shopcache/lock/fence"
)

func TestMain(m *testing.M) {
	defer dbtest.Stop()
	m.Run()
}

func open(t *testing.T, db *sql.DB, name string) *fence.Fence {
	t.Helper()
	f, err := fence.Open(t.Context(), db, name)
	require.NoError(t, err)
	return f
}

func begin(t *testing.T, db *sql.DB) *sql.Tx {
	t.Helper()
	tx, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	return tx
}

func write(ctx context.Context, db *sql.DB, f *fence.Fence, key string, token int64) error {
	return sqldb.DB{Pool: db}.Transact(ctx, nil, func(tx *sql.Tx) error { return f.Check(ctx, tx, key, token) })
}

func TestOnlyTheLatestHolderWrites(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		if d.Kind == sqldb.MySQL {
			d.DSN += "?clientFoundRows=true&sql_mode=''"
		}
		ctx, db := t.Context(), d.Open(t)
		db.SetMaxOpenConns(1)
		f := open(t, db, "jobs")
		const token = 1 << 60
		require.NoError(t, write(ctx, db, f, "report", token))
		require.NoError(t, write(ctx, db, f, "report", token), "a holder can write twice")
		require.NoError(t, write(ctx, db, f, "report", token+1))
		for range 2 {
			require.ErrorIs(t, write(ctx, db, f, "report", token), fence.ErrStale)
		}

		undone := begin(t, db)
		require.NoError(t, f.Check(ctx, undone, "report", token+2))
		require.NoError(t, undone.Rollback())
		require.NoError(t, write(ctx, db, f, "report", token+1))

		for _, other := range []string{"Report", "report ", "report\x00", strings.Repeat("\xff", 1024)} {
			require.NoError(t, write(ctx, db, f, other, 1))
		}
		require.NoError(t, write(ctx, db, open(t, db, "other"), "report", 1))
	})
}

func TestALaterHolderWaitsForAnOpenTransaction(t *testing.T) {
	dbtest.On(t, dbtest.Servers, func(t *testing.T, d dbtest.Database) {
		db := d.Open(t)
		f := open(t, db, "jobs")
		require.NoError(t, write(t.Context(), db, f, "report", 1))
		first := begin(t, db)
		require.NoError(t, f.Check(t.Context(), first, "report", 1), "this changes no row")

		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		require.Error(t, write(ctx, db, f, "report", 2))
		require.Error(t, ctx.Err())
		require.NoError(t, first.Commit())
		require.NoError(t, write(t.Context(), db, f, "report", 2))
	})
}

func TestAnOldSnapshotDoesNotHideALaterHolder(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		ctx, db := t.Context(), d.Open(t)
		f := open(t, db, "jobs")
		require.NoError(t, write(ctx, db, f, "report", 1))
		for i, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead} {
			var token int64
			late, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: level})
			require.NoError(t, err)
			require.NoError(t, late.QueryRowContext(ctx, "SELECT token FROM shopcache_fences").Scan(&token))
			require.NoError(t, write(ctx, db, f, "report", int64(i+2)))
			if err := f.Check(ctx, late, "report", token); !sqldb.Conflict(err) {
				require.ErrorIs(t, err, fence.ErrStale, level)
			}
			require.NoError(t, late.Rollback())
		}
	})
}

func TestTransactionMayHaveAnotherSearchPath(t *testing.T) {
	d := dbtest.New(t, sqldb.PostgreSQL)
	ctx, db := t.Context(), d.Open(t)
	f := open(t, db, "jobs")
	d.Exec(t, "CREATE SCHEMA tenant", "CREATE TABLE tenant.shopcache_fences (LIKE shopcache_fences INCLUDING ALL)")
	require.NoError(t, write(ctx, db, f, "report", 2))

	tx := begin(t, db)
	_, err := tx.ExecContext(ctx, "SET LOCAL search_path = tenant")
	require.NoError(t, err)
	assert.ErrorIs(t, f.Check(ctx, tx, "report", 1), fence.ErrStale)
	require.NoError(t, tx.Rollback())
}

func TestPgx(t *testing.T) {
	d := dbtest.New(t, sqldb.PostgreSQL)
	ctx, f, conn := t.Context(), open(t, d.Open(t), "jobs"), d.Pgx(t)
	write := func(token int64) error {
		return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			result, err := shopcache.Pgx(tx).ExecContext(ctx, "SELECT generate_series(1, 3)")
			require.NoError(t, err)
			rows, err := result.RowsAffected()
			require.NoError(t, err)
			require.EqualValues(t, 3, rows)
			return f.Check(ctx, shopcache.Pgx(tx), "report\xff", token)
		})
	}
	require.NoError(t, write(2))
	require.ErrorIs(t, write(1), fence.ErrStale)
	require.NoError(t, write(2))
	assert.ErrorIs(t, f.Check(ctx, shopcache.Pgx(conn), "report", 3), shopcache.ErrInvalid, "it is no transaction")
}

func TestBadInputIsRefused(t *testing.T) {
	ctx, db := t.Context(), dbtest.New(t, sqldb.SQLite).Open(t)
	f := open(t, db, "jobs")
	assert.ErrorIs(t, write(ctx, db, f, "report", 0), lock.ErrNotHeld)
	assert.ErrorIs(t, write(ctx, db, f, "", 1), lock.ErrInvalid)
	assert.ErrorIs(t, write(ctx, db, f, strings.Repeat("k", 1025), 1), lock.ErrInvalid)
	for _, notATx := range []shopcache.Tx{nil, (*sql.Tx)(nil), db} {
		assert.ErrorIs(t, f.Check(ctx, notATx, "report", 1), lock.ErrInvalid)
	}
	_, err := fence.Open(ctx, nil, "jobs")
	assert.ErrorIs(t, err, lock.ErrInvalid)
	_, err = fence.Open(ctx, db, "")
	assert.ErrorIs(t, err, lock.ErrInvalid)
	_, err = fence.DDL("oracle")
	assert.ErrorIs(t, err, lock.ErrInvalid)
}
