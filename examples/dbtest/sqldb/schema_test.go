package sqldb_test

import (
	"database/sql"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
)

// later is the next release. Its upgrade fails if it runs twice.
var later = sqldb.Schema{Name: schema.Name, Tables: schema.Tables, Upgrades: []func(sqldb.Kind) []string{
	func(sqldb.Kind) []string { return []string{"ALTER TABLE things ADD COLUMN extra BIGINT"} },
}}

func TestManyInstancesMakeAndUpgradeTablesAtOnce(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		for _, release := range []sqldb.Schema{schema, later} {
			var instances sync.WaitGroup
			begin := make(chan struct{})
			for range 8 {
				pool := d.Open(t)
				pool.SetMaxOpenConns(1)
				require.NoError(t, pool.PingContext(t.Context()))
				instances.Go(func() {
					<-begin
					_, err := sqldb.Open(t.Context(), pool, release)
					assert.NoError(t, err)
				})
			}
			close(begin)
			instances.Wait()
		}
		d.Exec(t, "SELECT extra FROM things")

		_, err := sqldb.Open(t.Context(), d.Open(t), schema)
		require.ErrorIs(t, err, shopcache.ErrInvalid)
		assert.ErrorContains(t, err, "later release")
	})
}

func TestMakingTablesDrawsNoWarningFromPostgreSQL(t *testing.T) {
	t.Parallel()
	config, err := pgx.ParseConfig(dbtest.New(t, sqldb.PostgreSQL).DSN)
	require.NoError(t, err)
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
		assert.NotEqual(t, "WARNING", notice.SeverityUnlocalized, notice.Message)
	}
	pool := stdlib.OpenDB(*config)
	defer func() { _ = pool.Close() }()
	_, err = sqldb.Open(t.Context(), pool, schema)
	require.NoError(t, err)
}

func TestPrintedDDLLeavesOpenNothingToMake(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		ddl, err := schema.DDL(string(d.Kind))
		require.NoError(t, err)
		d.Exec(t, strings.Split(strings.TrimSuffix(ddl, ";\n"), ";")...)
		if d.Kind != sqldb.SQLite {
			d = d.User(t, "SELECT, INSERT, UPDATE, DELETE")
		}
		db := open(t, d)
		require.NoError(t, db.Insert(t.Context(), db.Pool, queue, [][]any{{1, []byte("x")}}, ""))
	})
}

func TestAMissingRightIsNamedAndChangesNothing(t *testing.T) {
	dbtest.On(t, dbtest.Servers, func(t *testing.T, d dbtest.Database) {
		refuse := func(rights string) {
			_, err := sqldb.Open(t.Context(), d.User(t, rights).Open(t), schema)
			require.ErrorIs(t, err, shopcache.ErrInvalid, rights)
			assert.ErrorContains(t, err, "lacks a right")
		}
		refuse("SELECT, INSERT, UPDATE, DELETE")
		if d.Kind == sqldb.MySQL {
			refuse("CREATE, SELECT, INSERT, UPDATE")
		}
		_, err := d.Open(t).ExecContext(t.Context(), "SELECT 1 FROM shopcache_versions")
		require.True(t, sqldb.NoTable(err), err)

		open(t, d)
		all := []string{"SELECT", "INSERT", "UPDATE", "DELETE"}
		for i := range all {
			refuse(strings.Join(slices.Delete(slices.Clone(all), i, i+1), ", "))
		}
	})
}

func TestAnotherKindOfDatabaseIsRefused(t *testing.T) {
	d := dbtest.New(t, sqldb.PostgreSQL)
	d.Exec(t, `CREATE FUNCTION public.version() RETURNS text LANGUAGE sql AS $$ SELECT 'OtherDB v3' $$`)
	d.DSN += "&search_path=public,pg_catalog"
	_, err := sqldb.Open(t.Context(), d.Open(t), schema)
	require.ErrorIs(t, err, shopcache.ErrInvalid)
	assert.ErrorContains(t, err, "OtherDB v3")
}

func TestBadNamesAreRefused(t *testing.T) {
	for _, name := range []string{"", "a b", "a;", "1a", "a\n", strings.Repeat("a", 64)} {
		_, err := sqldb.Schema{Name: "x", Tables: []sqldb.Table{{Name: name}}}.DDL("mysql")
		assert.ErrorIs(t, err, shopcache.ErrInvalid, "%q", name)
	}
	_, err := schema.DDL("oracle")
	assert.ErrorIs(t, err, shopcache.ErrInvalid)
}

// clash runs two transactions that each do first, wait for the other to have done so, and then raise a row.
func clash(t *testing.T, d dbtest.Database, options *sql.TxOptions, first string) {
	db := open(t, d)
	require.NoError(t, db.Insert(t.Context(), db.Pool, things, slices.Concat(thing("a", 0, ""), thing("b", 0, "")), ""))
	var met, done sync.WaitGroup
	var attempts atomic.Int64
	met.Add(2)
	for _, ids := range [][2]string{{"a", "b"}, {"b", "a"}} {
		meet := sync.OnceFunc(func() { met.Done(); met.Wait() })
		done.Go(func() {
			assert.NoError(t, db.Transact(t.Context(), options, func(tx *sql.Tx) error {
				attempts.Add(1)
				_, err := db.Row(t.Context(), tx, first, []any{ids[0]}, new(int))
				meet()
				if err == nil {
					_, err = db.Exec(t.Context(), tx, "UPDATE things SET n = n + 1 WHERE id = ?", ids[1])
				}
				return err
			}))
		})
	}
	done.Wait()
	assert.Greater(t, attempts.Load(), int64(2))
	assert.EqualValues(t, 2, number(t, db, "SELECT COUNT(*) FROM things WHERE n = 1"))
}

func TestTransactRetriesADeadlock(t *testing.T) {
	dbtest.On(t, dbtest.Servers, func(t *testing.T, d dbtest.Database) {
		clash(t, d, nil, "SELECT n FROM things WHERE id = ? FOR UPDATE")
	})
}

func TestTransactRetriesASerializationFailure(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		clash(t, d, &sql.TxOptions{Isolation: sql.LevelSerializable}, "SELECT n FROM things WHERE id = ?")
	})
}

func TestTransactRollsBackAfterAnError(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		db, failure := open(t, d), errors.New("no")
		db.Pool.SetMaxOpenConns(1)
		err := db.Transact(t.Context(), nil, func(tx *sql.Tx) error {
			return errors.Join(db.Insert(t.Context(), tx, things, thing("a", 0, ""), ""), failure)
		})
		require.ErrorIs(t, err, failure)
		assert.Zero(t, number(t, db, "SELECT COUNT(*) FROM things"))
	})
}

func TestACommitWithNoAnswerHasAnUnknownOutcome(t *testing.T) {
	dbtest.On(t, dbtest.Servers, func(t *testing.T, d dbtest.Database) {
		db := open(t, d)
		ask, end := "SELECT pg_backend_pid()", "SELECT pg_terminate_backend(%s, 5000)"
		if d.Kind == sqldb.MySQL {
			ask, end = "SELECT CONNECTION_ID()", "KILL %s"
		}
		err := db.Transact(t.Context(), nil, func(tx *sql.Tx) error {
			var id string
			_, err := db.Row(t.Context(), tx, ask, nil, &id)
			d.Exec(t, strings.Replace(end, "%s", id, 1))
			return err
		})
		assert.ErrorIs(t, err, shopcache.ErrOutcomeUnknown)
	})
}
