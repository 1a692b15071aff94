package sqlcart_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/cart/sqlcart"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
)

const day = 24 * time.Hour

func TestMain(m *testing.M) {
	defer dbtest.Stop()
	m.Run()
}

func open(t *testing.T, db *sql.DB, name string) *sqlcart.Table {
	t.Helper()
	table, err := sqlcart.Open(t.Context(), db, name)
	require.NoError(t, err)
	return table
}

func load(t *testing.T, table *sqlcart.Table, owners ...string) []cart.Record {
	t.Helper()
	records, err := table.Load(t.Context(), owners)
	require.NoError(t, err)
	return records
}

func newStore(t *testing.T, redis *miniredis.Miniredis, table *sqlcart.Table, maxAge time.Duration) *cart.Store {
	t.Helper()
	client, err := shopcache.Connect(redis.Addr())
	require.NoError(t, err)
	t.Cleanup(client.Close)
	store, err := cart.New(client, cart.Config{Name: "shop", Database: table, MaxAge: maxAge, RedisTimeout: 20 * time.Second})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	return store
}

func TestARowGivesWayToNoOlderOne(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		db := d.Open(t)
		db.SetMaxOpenConns(1)
		table := open(t, db, "shop")
		owners := []string{"ann", "Ann", "ann ", "007", "7", "\xff'\x00", strings.Repeat("o", 256)}
		records := func(version int64, data string) (records []cart.Record) {
			for _, owner := range owners {
				records = append(records, cart.Record{Owner: owner, Version: version, Data: data})
			}
			return records
		}
		for _, step := range []struct{ save, want []cart.Record }{
			{records(5, "007"), records(5, "007")},
			{records(4, "older"), records(5, "007")},
			{records(5, "mended"), records(5, "mended")},
			{append(records(6, "twice"), records(7, "")...), records(7, "")},
			{nil, records(7, "")},
		} {
			require.NoError(t, table.Save(t.Context(), step.save))
			assert.ElementsMatch(t, step.want, load(t, table, append(owners, "nobody")...))
		}
		assert.Empty(t, load(t, open(t, db, "Shop"), owners...))
		assert.ErrorIs(t, table.Save(t.Context(), []cart.Record{{Owner: strings.Repeat("o", 257)}}), cart.ErrInvalid)
	})
}

func TestCartsOutliveRedis(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		table := open(t, d.Open(t), "shop")
		before := newStore(t, miniredis.RunT(t), table, 0)
		want, err := before.Update(t.Context(), "ann\xff", cart.Add("cake", 2))
		require.NoError(t, err)
		require.NoError(t, before.Flush(t.Context()))

		got, err := newStore(t, miniredis.RunT(t), table, 0).Get(t.Context(), "ann\xff")
		require.NoError(t, err)
		assert.Equal(t, want.Lines, got.Lines)
	})
}

func TestTheStorePurgesWhatIsPastItsMaxAge(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		db := d.Open(t)
		table, other := open(t, db, "shop"), open(t, db, "other")
		aged := func(owner string, age time.Duration) cart.Record {
			return cart.Record{Owner: owner, Version: 1, UpdatedAt: time.Now().Add(-age)}
		}
		records := []cart.Record{aged("emptied", 89*day)}
		for i := range 600 {
			records = append(records, aged(fmt.Sprint("ended", i), 91*day))
		}
		require.NoError(t, table.Save(t.Context(), records))
		require.NoError(t, other.Save(t.Context(), records[1:2]))

		store := newStore(t, miniredis.RunT(t), table, 90*day)
		_, err := store.Update(t.Context(), "deleted", cart.Add("cake", 1))
		require.NoError(t, err)
		require.NoError(t, store.Delete(t.Context(), "deleted"))
		require.NoError(t, store.Flush(t.Context()))
		require.Eventually(t, func() bool {
			var left int
			return db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM shopcache_carts").Scan(&left) == nil && left <= 3
		}, 30*time.Second, 50*time.Millisecond)

		purged, err := table.Purge(t.Context(), time.Now().Add(-90*day), 10)
		require.NoError(t, err)
		assert.Zero(t, purged)
		assert.Len(t, load(t, table, "emptied", "deleted"), 2)
		assert.Len(t, load(t, other, "ended0"), 1)
	})
}

func TestAPurgeSparesACartThatIsSavedMeanwhile(t *testing.T) {
	dbtest.On(t, dbtest.Servers, func(t *testing.T, d dbtest.Database) {
		ctx, db := t.Context(), d.Open(t)
		table := open(t, db, "shop")
		require.NoError(t, table.Save(ctx, []cart.Record{{Owner: "ann", UpdatedAt: time.Now().Add(-31 * day)}}))
		save, err := db.BeginTx(ctx, nil)
		require.NoError(t, err)
		_, err = save.ExecContext(ctx, fmt.Sprint("UPDATE shopcache_carts SET updated_at = ", time.Now().Unix()))
		require.NoError(t, err)

		purged := make(chan error, 1)
		go func() {
			_, err := table.Purge(ctx, time.Now().Add(-30*day), 10)
			purged <- err
		}()
		deleting := "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'DELETE%'"
		if d.Kind == sqldb.MySQL {
			deleting = "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'DELETE%'"
		}
		require.Eventually(t, func() bool { return db.QueryRowContext(ctx, deleting).Scan(new(int)) == nil }, 30*time.Second, 10*time.Millisecond)
		require.NoError(t, save.Commit())
		require.NoError(t, <-purged)
		assert.Len(t, load(t, table, "ann"), 1)
	})
}

func TestOneClockThatRunsAheadPurgesNothingEarly(t *testing.T) {
	for name, redisAhead := range map[string]time.Duration{"Redis's": 100 * day, "the instance's": -100 * day} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			table, redis := open(t, dbtest.New(t, sqldb.SQLite).Open(t), "shop"), miniredis.RunT(t)
			redis.SetTime(time.Now().Add(redisAhead))
			now := time.Now().Add(min(redisAhead, 0))
			require.NoError(t, table.Save(t.Context(), []cart.Record{
				{Owner: "alive", UpdatedAt: now.Add(-day)}, {Owner: "ended", UpdatedAt: now.Add(-31 * day)},
			}))
			newStore(t, redis, table, 0)
			require.Eventually(t, func() bool { return len(load(t, table, "ended")) == 0 }, 30*time.Second, 50*time.Millisecond)
			assert.Len(t, load(t, table, "alive"), 1)
		})
	}
}

// noErrors fails the test for each statement that PostgreSQL refuses, and so logs as an error.
type noErrors struct{ t *testing.T }

func (noErrors) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (n noErrors) TraceQueryEnd(_ context.Context, _ *pgx.Conn, end pgx.TraceQueryEndData) {
	assert.NoError(n.t, end.Err)
}

func TestALaterOpenCausesNoErrorInPostgreSQL(t *testing.T) {
	t.Parallel()
	d := dbtest.New(t, sqldb.PostgreSQL)
	open(t, d.Open(t), "shop")
	config, err := pgx.ParseConfig(d.DSN)
	require.NoError(t, err)
	config.Tracer = noErrors{t}
	pool := stdlib.OpenDB(*config)
	defer func() { _ = pool.Close() }()
	open(t, pool, "shop")
}

// releasedTable is how the shop of the first release made its table.
const releasedTable = `CREATE TABLE shopcache_demo_carts (
	shop       VARBINARY(128) NOT NULL,
	owner      VARBINARY(256) NOT NULL,
	version    BIGINT         NOT NULL,
	updated_at BIGINT         NOT NULL,
	data       MEDIUMBLOB     NOT NULL,
	PRIMARY KEY (shop, owner),
	UNIQUE (shop, updated_at, owner)
)`

func TestTheReleasedShopsTableStaysInUse(t *testing.T) {
	dbtest.On(t, []sqldb.Kind{sqldb.MySQL, sqldb.SQLite}, func(t *testing.T, d dbtest.Database) {
		ctx, db := t.Context(), d.Open(t)
		d.Exec(t, releasedTable)
		saveAsReleased := func(owner string, age time.Duration) {
			written := time.Now().Add(-age)
			line := fmt.Sprintf("\ncake: 2 1 %d -", written.UnixMilli())
			data := fmt.Sprintf("v1 cart 5 %d 1 %d 0 0%s\n\n", written.UnixMilli(), len(line), line)
			_, err := db.ExecContext(ctx, "INSERT INTO shopcache_demo_carts VALUES (?, ?, 5, ?, ?)",
				[]byte("shop"), []byte(owner), written.Unix(), []byte(data))
			require.NoError(t, err)
		}
		saveAsReleased("007", day)
		saveAsReleased("ended", 31*day)
		table := open(t, db, "shop")
		saveAsReleased("during the deploy", 0)
		assert.Len(t, load(t, table, "during the deploy"), 1)
		purged, err := table.Purge(ctx, time.Now().Add(-30*day), 10)
		require.NoError(t, err)
		assert.Equal(t, 1, purged)

		store := newStore(t, miniredis.RunT(t), table, 0)
		got, err := store.Update(ctx, "007", cart.Add("cake", 1))
		require.NoError(t, err)
		require.Len(t, got.Lines, 1)
		assert.EqualValues(t, 3, got.Lines[0].Quantity)
		require.NoError(t, store.Flush(ctx))
		var version int64
		require.NoError(t, db.QueryRowContext(ctx, "SELECT version FROM shopcache_demo_carts WHERE owner = ?", []byte("007")).Scan(&version))
		assert.Equal(t, got.Version, version, "an instance of the first release reads the change")

		ddl, err := sqlcart.DDL(string(d.Kind))
		require.NoError(t, err)
		d.Exec(t, strings.Split(strings.TrimSuffix(ddl, ";\n"), ";")...)
		_, err = sqlcart.Open(ctx, db, "shop")
		require.ErrorIs(t, err, cart.ErrInvalid, "the new table would hide the carts")
		open(t, db, "another")
	})
}

func TestOpenTellsBadInputFromAnOutage(t *testing.T) {
	db := dbtest.New(t, sqldb.SQLite).Open(t)
	_, err := sqlcart.Open(t.Context(), db, "a b")
	require.ErrorIs(t, err, cart.ErrInvalid)
	require.NoError(t, db.Close())
	_, err = sqlcart.Open(t.Context(), db, "shop")
	assert.ErrorIs(t, err, cart.ErrUnavailable)
}
