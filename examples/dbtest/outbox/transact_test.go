package outbox_test

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/outbox"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
)

// change returns work for Transact.
func (s *shop) change(o *outbox.Outbox, id, cents int, refs ...cache.Ref) func(*sql.Tx) error {
	return func(tx *sql.Tx) error {
		s.set(tx, id, cents)
		return o.Add(s.Context(), tx, refs...)
	}
}

func TestTransactReadsItsOwnWriteAndInvalidatesOnce(t *testing.T) {
	each(t, func(s *shop) {
		l, o := s.loader(s.client, config{Filter: s.filter(s.client)}), s.openOn(s.client, s.tapped(&tap{sweepless: true}))
		for cents := 1; cents <= 20; cents++ {
			s.cached(l, 1)
			ref := []cache.Ref{l.Ref(1), l.TagRef(tagOf(1))}[cents%2]
			require.NoError(s, o.Transact(s.Context(), func(tx *sql.Tx) error {
				s.set(tx, 1, cents)
				return o.Add(s.Context(), struct{ *sql.Tx }{tx}, ref) // as sqlx wraps it
			}))
			require.Equal(s, cents, s.price(l, 1))
		}
		require.Equal(s, -1, s.price(l, 3))
		require.NoError(s, o.Transact(s.Context(), s.change(o, 3, 9, l.Ref(3))))
		assert.Equal(s, 9, s.price(l, 3))
		s.awaitEmpty()
		assert.EqualValues(s, 21, l.Stats().Invalidations)
	})
}

func TestTransactReadsItsOwnWriteThroughEveryLoaderWithoutRedis(t *testing.T) {
	t.Parallel()
	s := newShop(t, dbtest.New(t, sqldb.SQLite))
	client, link := s.srv.Link(t)
	a, b, o := s.loader(client, config{}), s.loader(client, config{}), s.openOn(client, s.db)
	require.Zero(s, s.cached(a, 1)+s.cached(b, 1))

	link.Cut()
	err := o.Transact(s.Context(), s.change(o, 1, 5, a.Ref(1)))
	require.ErrorIs(s, err, cache.ErrPending)
	assert.NotRegexp(s, "pending.*pending", err.Error())
	assert.Equal(s, 5, s.price(a, 1))
	assert.Equal(s, 5, s.price(b, 1))
	assert.Equal(s, 1, s.rows())
	link.Restore()
	s.awaitEmpty()
}

func TestTransactRollsBackAfterAnErrorOrAPanic(t *testing.T) {
	each(t, func(s *shop) {
		l, o := s.loader(s.client, config{}), s.open()
		assert.Equal(s, io.EOF, o.Transact(s.Context(), func(tx *sql.Tx) error {
			require.NoError(s, s.change(o, 1, 5, l.Ref(1))(tx))
			return io.EOF
		}))
		assert.Panics(s, func() {
			_ = o.Transact(s.Context(), func(tx *sql.Tx) error { panic(s.change(o, 1, 5, l.Ref(1))(tx)) })
		})
		assert.Zero(s, s.price(l, 1))
		assert.Zero(s, s.rows())
		assert.Zero(s, l.Stats().Invalidations)
	})
}

// The commit gets no answer, and goes through only after the old row has been cached again.
func TestCommitWithAnUnknownOutcomeStillInvalidates(t *testing.T) {
	t.Parallel()
	dbtest.On(t, dbtest.Servers, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d)
		var late driver.Tx
		// The connection goes back to the pool with its transaction open. A sweep on it would
		// delete the row inside that transaction, or break the connection when Close cancels it.
		db := s.tapped(&tap{sweepless: true, commit: func(actual driver.Tx) error {
			late = actual
			return errors.New("connection reset")
		}})
		l, o := s.loader(s.client, config{}), s.openOn(s.client, db)
		err := o.Transact(s.Context(), s.change(o, 1, 5, l.Ref(1)))
		require.ErrorIs(s, err, shopcache.ErrOutcomeUnknown)
		require.NoError(s, o.Close())
		require.Zero(s, s.cached(l, 1))

		require.NoError(s, late.Commit())
		s.open()
		s.awaitPrice(l, 1, 5)
	})
}

func TestLargeTransactReadsItsOwnWrite(t *testing.T) {
	each(t, func(s *shop) {
		l, o := s.loader(s.client, config{}), s.open()
		require.Zero(s, s.cached(l, 1))
		refs := make([]cache.Ref, 17_000)
		for i := range refs {
			refs[i] = l.Ref(len(refs) - i)
		}
		require.NoError(s, o.Transact(s.Context(), s.change(o, 1, 5, refs...)))
		assert.Equal(s, 5, s.price(l, 1))
		s.awaitEmpty()
	})
}

func TestLargeTransactReadsItsOwnWriteIfTheDatabaseFailsAfterTheCommit(t *testing.T) {
	t.Parallel()
	s, way := newShop(t, dbtest.New(t, sqldb.SQLite)), &tap{}
	way.commit = func(actual driver.Tx) error {
		way.down.Store(true)
		return actual.Commit()
	}
	l, o := s.loader(s.client, config{}), s.openOn(s.client, s.tapped(way))
	require.Zero(s, s.cached(l, 1))
	refs := make([]cache.Ref, 10_001)
	for i := range refs {
		refs[i] = l.Ref(1)
	}
	require.ErrorIs(s, o.Transact(s.Context(), s.change(o, 1, 5, refs...)), cache.ErrPending)
	assert.Equal(s, 5, s.price(l, 1))
}
