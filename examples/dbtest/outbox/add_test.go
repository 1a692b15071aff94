package outbox_test

import (
	"context"
	"database/sql"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/outbox"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
)

func TestCommitInvalidatesAndRollbackDoesNot(t *testing.T) {
	each(t, func(s *shop) {
		l, o := s.loader(s.client, config{}), s.open()
		require.Zero(s, s.cached(l, 1)+s.cached(l, 2))

		require.NoError(s, s.begin(o, 2, 5, l.Ref(2)).Rollback())
		require.NoError(s, s.begin(o, 1, 7, l.Ref(1)).Commit())
		s.awaitPrice(l, 1, 7)
		require.NoError(s, s.begin(o, 1, 8, l.TagRef(tagOf(1))).Commit())
		s.awaitPrice(l, 1, 8)
		s.awaitEmpty()
		assert.EqualValues(s, 2, l.Stats().Invalidations)
		assert.EqualValues(s, 3, o.Stats().Added)
		assert.EqualValues(s, 2, o.Stats().Delivered)
	})
}

func TestKeysAndTagsOfSeveralCachesMayHoldAnyBytes(t *testing.T) {
	each(t, func(s *shop) {
		texts := []string{"", "\x00\xff'\"\\?$1;--", "{a}%25 *", "Ünï", strings.Repeat("\xfe", 1024)}
		var version atomic.Int64
		var loaders []*cache.Loader[string, int64]
		var refs []cache.Ref
		for _, name := range []string{"by-key", "by-tag"} {
			l, err := cache.New(s.client, cache.Config[string, int64]{
				Name: s.name + name, RedisTimeout: patience, LocalTTL: time.Hour,
				Load: func(context.Context, string) (int64, error) { return version.Load(), nil },
				Tags: func(key string, _ int64) []string { return []string{key} },
			})
			require.NoError(s, err)
			defer l.Close()
			loaders = append(loaders, l)
			_, err = l.GetMany(s.Context(), texts)
			require.NoError(s, err)
		}
		for _, text := range texts {
			refs = append(refs, loaders[0].Ref(text), loaders[1].TagRef(text))
		}
		version.Store(1)
		require.NoError(s, s.begin(s.open(), 1, 1, refs...).Commit())
		s.awaitEmpty()
		for _, l := range loaders {
			for _, key := range texts {
				got, err := l.Get(s.Context(), key)
				require.NoError(s, err)
				assert.EqualValues(s, 1, got, "%q", key)
			}
		}
	})
}

func TestTransactionsMayCommitInAnyOrder(t *testing.T) {
	t.Parallel()
	dbtest.On(t, dbtest.Servers, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d)
		l, o := s.loader(s.client, config{}), s.open()
		require.Zero(s, s.cached(l, 1)+s.cached(l, 2))

		first := s.begin(o, 1, 5, l.Ref(1))
		// Several rows at once are most of the table, which tempts MySQL to scan it.
		for cents := range 3 {
			later := s.begin(o, 2, cents, l.Ref(2))
			for range 10 {
				require.NoError(s, o.Add(s.Context(), later, l.Ref(2)))
			}
			require.NoError(s, later.Commit())
			s.awaitEmpty()
			assert.Equal(s, cents, s.price(l, 2))
		}
		assert.Zero(s, o.Stats().Failures)
		assert.Zero(s, s.price(l, 1))
		require.NoError(s, first.Commit())
		s.awaitPrice(l, 1, 5)
	})
}

func TestAddTakesPgx(t *testing.T) {
	t.Parallel()
	s := newShop(t, dbtest.New(t, sqldb.PostgreSQL))
	l, o, conn := s.loader(s.client, config{}), s.open(), s.d.Pgx(t)
	require.Zero(s, s.cached(l, 1))
	require.ErrorIs(s, o.Add(s.Context(), shopcache.Pgx(conn), l.Ref(1)), shopcache.ErrInvalid)

	tx, err := conn.Begin(s.Context())
	require.NoError(s, err)
	_, err = tx.Exec(s.Context(), "UPDATE prices SET cents = 3")
	require.NoError(s, err)
	require.NoError(s, o.Add(s.Context(), shopcache.Pgx(tx), l.Ref(1)))
	require.NoError(s, tx.Commit(s.Context()))
	s.awaitPrice(l, 1, 3)
}

func TestTransactionMayHaveAnotherSearchPath(t *testing.T) {
	t.Parallel()
	s := newShop(t, dbtest.New(t, sqldb.PostgreSQL))
	l, o := s.loader(s.client, config{}), s.open()
	s.d.Exec(t, "CREATE SCHEMA tenant", "CREATE TABLE tenant.shopcache_outbox (LIKE shopcache_outbox)")
	require.Zero(s, s.cached(l, 1))

	tx := s.begin(o, 1, 3)
	_, err := tx.ExecContext(s.Context(), "SET LOCAL search_path = tenant")
	require.NoError(s, err)
	require.NoError(s, o.Add(s.Context(), tx, l.Ref(1)))
	require.NoError(s, tx.Commit())
	s.awaitPrice(l, 1, 3)
}

func TestOnePoolConnectionIsEnough(t *testing.T) {
	each(t, func(s *shop) {
		s.db.SetMaxOpenConns(1)
		l, o := s.loader(s.client, config{}), s.open()
		require.Zero(s, s.cached(l, 1))
		require.NoError(s, s.begin(o, 1, 1, l.Ref(1)).Commit())
		s.awaitPrice(l, 1, 1)
		require.NoError(s, o.Transact(s.Context(), s.change(o, 1, 2, l.Ref(1))))
		assert.Equal(s, 2, s.price(l, 1))
	})
}

func TestBadInputIsRefusedAndWritesNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t, dbtest.New(t, sqldb.SQLite))
	l, o, ctx := s.loader(s.client, config{}), s.open(), t.Context()
	for _, cfg := range []outbox.Config{{Name: "a b"}, {RedisTimeout: 5}, {MinReplicas: 1000}} {
		_, err := outbox.Open(ctx, s.client, s.db, cfg)
		assert.ErrorIs(t, err, cache.ErrInvalid)
	}
	_, err := outbox.Open(ctx, nil, s.db, outbox.Config{})
	assert.ErrorIs(t, err, shopcache.ErrInvalid)
	_, err = outbox.Open(ctx, s.client, nil, outbox.Config{})
	assert.ErrorIs(t, err, cache.ErrInvalid)

	tx := s.begin(o, 1, 1)
	assert.ErrorIs(t, o.Add(ctx, tx, l.Ref(1), cache.Ref{}), cache.ErrInvalid)
	assert.ErrorIs(t, o.Add(ctx, tx, l.Ref(1), l.TagRef(strings.Repeat("a", 1025))), cache.ErrInvalid)
	for _, none := range []shopcache.Tx{nil, (*sql.Tx)(nil), s.db} {
		assert.ErrorIs(t, o.Add(ctx, none, l.Ref(1)), cache.ErrInvalid)
	}
	assert.ErrorIs(t, o.Transact(ctx, nil), cache.ErrInvalid)
	require.NoError(t, o.Close())
	assert.NoError(t, o.Close())
	assert.ErrorIs(t, o.Add(ctx, tx, l.Ref(1)), shopcache.ErrClosed)
	assert.ErrorIs(t, o.Transact(ctx, nil), cache.ErrClosed)
	require.NoError(t, tx.Commit())
	assert.Zero(t, s.rows())
	assert.ErrorIs(t, s.open().Add(ctx, tx, l.Ref(1)), sql.ErrTxDone)
}

func TestDDLLetsAUserWithFewRightsWork(t *testing.T) {
	t.Parallel()
	dbtest.On(t, dbtest.Servers, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d)
		const rights = "SELECT, INSERT, UPDATE, DELETE"
		_, err := outbox.Open(s.Context(), s.client, d.User(t, rights).Open(t), outbox.Config{})
		require.ErrorIs(t, err, cache.ErrInvalid)

		ddl, err := outbox.DDL(string(d.Kind))
		require.NoError(t, err)
		d.Exec(t, strings.Split(strings.TrimSuffix(ddl, ";\n"), ";\n\n")...)
		s.db = d.User(t, rights).Open(t)
		l := s.loader(s.client, config{})
		require.NoError(s, s.begin(s.open(), 1, 1, l.Ref(1)).Commit())
		s.awaitEmpty()
	})
}

// A program that makes one change and ends needs no other instance.
func TestCloseDeliversWhatWasCommitted(t *testing.T) {
	each(t, func(s *shop) {
		l, o := s.loader(s.client, config{}), s.open()
		require.Zero(s, s.cached(l, 1))
		require.NoError(s, s.begin(o, 1, 1, l.Ref(1)).Commit())
		require.NoError(s, o.Close())
		assert.Zero(s, s.rows())
		assert.Equal(s, 1, s.price(l, 1))
	})
}

// A slow machine only lowers the count.
func TestIdleOutboxSendsOneQueryASecond(t *testing.T) {
	t.Parallel()
	s, counter := newShop(t, dbtest.New(t, sqldb.SQLite)), &tap{}
	l, o := s.loader(s.client, config{}), s.openOn(s.client, s.tapped(counter))
	require.NoError(s, s.begin(o, 1, 1, l.Ref(1)).Commit())
	s.awaitEmpty()
	open := s.begin(o, 1, 2, l.Ref(1))

	began, before := time.Now(), counter.statements.Load()
	s.await("four queries", func() bool { return counter.statements.Load() >= before+4 })
	assert.Greater(t, time.Since(began), time.Second)
	require.NoError(t, open.Rollback())
}

func TestMetricsAreTheStats(t *testing.T) {
	t.Parallel()
	s, reader := newShop(t, dbtest.New(t, sqldb.SQLite)), sdk.NewManualReader()
	db := s.tapped(&tap{sweepless: true})
	o, err := outbox.Open(s.Context(), s.client, db, outbox.Config{MeterProvider: sdk.NewMeterProvider(sdk.WithReader(reader))})
	require.NoError(t, err)
	defer o.Close()
	l := s.loader(s.client, config{})
	require.NoError(s, s.begin(o, 1, 1, l.Ref(1)).Rollback())
	require.NoError(s, o.Transact(s.Context(), s.change(o, 1, 1, l.Ref(1), l.Ref(2))))

	var all metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &all))
	values := map[string]float64{}
	for _, m := range all.ScopeMetrics[0].Metrics {
		name := strings.TrimPrefix(m.Name, "shopcache.outbox.")
		if sum, ok := m.Data.(metricdata.Sum[float64]); ok {
			values[name] = sum.DataPoints[0].Value
		} else {
			assert.Equal(t, "lag", name)
		}
	}
	assert.Equal(t, map[string]float64{"added": 3, "delivered": 2, "taken_over": 0, "repeated": 0, "failures": 0, "damaged": 0}, values)
}
