package outbox_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/outbox"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// prime leaves a price in Redis, and no Loader in this process.
func (s *shop) prime(client rueidis.Client, id int) {
	l := s.loader(client, config{})
	s.cached(l, id)
	require.NoError(s, l.Close())
}

func TestStrangerDeliversForADeadWriter(t *testing.T) {
	each(t, func(s *shop) {
		filter := s.filter(s.client)
		s.prime(s.client, 1)
		s.prime(s.client, 3)
		s.commitAndDie(config{Filter: filter}, 1, 5)
		s.commitAndDie(config{Filter: filter}, 3, 7)

		stranger := s.openOn(s.srv.Client(s), s.db)
		s.awaitEmpty()
		assert.Positive(s, stranger.Stats().TakenOver)
		l := s.loader(s.client, config{Filter: filter})
		assert.Equal(s, 5, s.price(l, 1))
		s.awaitPrice(l, 3, 7)
		assert.False(s, filter.MayContain(s.Context(), "4"))
	})
}

func TestRegionsHearOfADeadWritersCommit(t *testing.T) {
	t.Parallel()
	s := newShop(t, dbtest.New(t, sqldb.SQLite))
	far := redistest.Start(t, redistest.Single).Client(t)
	reader, withRegions := s.loader(far, config{}), config{Regions: []rueidis.Client{far}}
	require.Zero(s, s.cached(reader, 1))
	s.commitAndDie(withRegions, 1, 5)
	s.open()
	s.awaitEmpty()

	s.loader(s.client, withRegions)
	s.awaitPrice(reader, 1, 5)
}

func TestRowWaitsForTheLoaderOfAFilterInProcessMemory(t *testing.T) {
	t.Parallel()
	s := newShop(t, dbtest.New(t, sqldb.SQLite))
	filter := s.filter(nil)
	s.commitAndDie(config{Filter: filter}, 3, 7)
	stranger := s.open()
	s.await("the stranger's attempt", func() bool { return stranger.Stats().Failures > 0 })
	require.Equal(s, 1, s.rows())
	s.awaitPrice(s.loader(s.client, config{Filter: filter}), 3, 7)
	s.awaitEmpty()
}

func TestOutboxesWithOtherNamesLeaveEachOtherAlone(t *testing.T) {
	t.Parallel()
	s, counter := newShop(t, dbtest.New(t, sqldb.SQLite)), &tap{}
	s.commitAndDie(config{}, 1, 5)
	other, err := outbox.Open(s.Context(), s.client, s.tapped(counter), outbox.Config{Name: "other"})
	require.NoError(s, err)
	defer other.Close()
	before := counter.statements.Load()
	s.await("three sweeps", func() bool { return counter.statements.Load() >= before+3 })
	assert.Equal(s, 1, s.rows())
	assert.Zero(s, other.Stats())
}

// openKnowing returns an Outbox that has heard from Redis, however busy the machine is.
func (s *shop) openKnowing(client rueidis.Client) *outbox.Outbox {
	o, err := outbox.Open(s.Context(), client, s.db, outbox.Config{RedisTimeout: patience, Logger: quiet})
	require.NoError(s, err)
	s.Cleanup(func() { _ = o.Close() })
	return o
}

// leaveRow is commitAndDie for price 1, from a writer that has heard from Redis.
func (s *shop) leaveRow(cents int) {
	l, o := s.loader(s.client, config{}), s.openKnowing(s.client)
	tx := s.begin(o, 1, cents, l.Ref(1))
	require.NoError(s, o.Close())
	require.NoError(s, l.Close())
	require.NoError(s, tx.Commit())
}

func (s *shop) awaitSetAside() {
	s.await("the row to be dealt with", func() bool {
		var waiting int
		require.NoError(s, s.db.QueryRowContext(s.Context(), "SELECT COUNT(*) FROM shopcache_outbox WHERE sent = 0").Scan(&waiting))
		return waiting == 0
	})
	require.Equal(s, 1, s.rows())
}

func TestServiceOnAnotherRedisLosesNoRow(t *testing.T) {
	each(t, func(s *shop) {
		s.prime(s.client, 1)
		s.leaveRow(5)
		s.openKnowing(redistest.Start(s, redistest.Single).Client(s))
		s.awaitSetAside()

		s.open()
		s.awaitEmpty()
		assert.Equal(s, 5, s.price(s.loader(s.client, config{}), 1))
	})
}

func TestRowFromBeforeRedisLostItsNumberIsDeliveredAndExpires(t *testing.T) {
	t.Parallel()
	s := newShop(t, dbtest.New(t, sqldb.SQLite))
	s.prime(s.client, 1)
	s.leaveRow(5)
	s.srv.OnEach(s, "DEL", "outbox:default:home")
	s.open()
	s.awaitSetAside()
	assert.Equal(s, 5, s.price(s.loader(s.client, config{}), 1))

	s.d.Exec(s, "UPDATE shopcache_outbox SET due = written") // the month passes
	s.awaitEmpty()
}

func TestRunningOutboxGivesRedisItsNumberBack(t *testing.T) {
	t.Parallel()
	s := newShop(t, dbtest.New(t, sqldb.SQLite))
	number := func() string {
		text, _ := s.srv.OnEach(s, "MGET", "outbox:default:home")[0].AsStrSlice()
		return text[0]
	}
	s.openKnowing(s.client)
	before := number()
	s.srv.OnEach(s, "DEL", "outbox:default:home")
	s.await("a number", func() bool { return number() != "" })
	assert.Equal(s, before, number())
}

func TestRowStaysUntilRedisHasIt(t *testing.T) {
	each(t, func(s *shop) {
		s.prime(s.client, 1)
		s.commitAndDie(config{}, 1, 5)
		client, link := s.srv.Link(s)
		link.Cut()
		o := s.openOn(client, s.db)
		s.await("failures and a lag", func() bool { return o.Stats().Failures > 1 && o.Stats().Lag > 0 })
		require.Equal(s, 1, s.rows())

		link.Restore()
		s.awaitEmpty()
		assert.Equal(s, 5, s.price(s.loader(s.client, config{}), 1))
		s.await("no lag", func() bool { return o.Stats().Lag == 0 })
	})
}

func TestCloseSaysThatRowsAreLeft(t *testing.T) {
	t.Parallel()
	s, way := newShop(t, dbtest.New(t, sqldb.SQLite)), &tap{}
	l, o := s.loader(s.client, config{}), s.openOn(s.client, s.tapped(way))
	way.down.Store(true)
	require.NoError(s, s.begin(o, 1, 5, l.Ref(1)).Commit())
	assert.ErrorIs(s, o.Close(), cache.ErrPending)
	assert.Equal(s, 1, s.rows())
}

func TestDeliveryResumesWhenTheDatabaseIsBack(t *testing.T) {
	t.Parallel()
	s, way := newShop(t, dbtest.New(t, sqldb.PostgreSQL)), &tap{}
	db := s.tapped(way)
	l, o := s.loader(s.client, config{}), s.openOn(s.client, db)
	require.Zero(s, s.cached(l, 1))
	way.down.Store(true)
	require.NoError(s, s.begin(o, 1, 5, l.Ref(1)).Commit())
	s.await("failures", func() bool { return o.Stats().Failures > 2 })
	way.down.Store(false)
	s.awaitPrice(l, 1, 5)

	require.NoError(s, db.Close())
	_, err := outbox.Open(s.Context(), s.client, db, outbox.Config{})
	assert.ErrorIs(s, err, cache.ErrUnavailable)
}

func TestInvalidationThatRedisLosesAfterItsRowIsGone(t *testing.T) {
	t.Parallel()
	for _, fault := range []redistest.Fault{redistest.CutOffReplica, redistest.OldSnapshot} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			s, scene := newShop(t, dbtest.New(t, sqldb.SQLite)), redistest.StartScene(t, redistest.OneAddress, fault)
			s.client = scene.Client(t)
			s.prime(s.client, 1)
			s.open()
			s.commitAndDie(config{}, 2, 1) // after which the stranger is on the cache's roll
			s.awaitEmpty()
			scene.Mark(t)
			s.commitAndDie(config{}, 1, 5)
			s.awaitEmpty()

			scene.Strike(t)
			l := s.loader(scene.Client(t), config{})
			assert.Equal(s, 5, s.cached(l, 1))
		})
	}
}

func TestRepeatForALaggingReplicaOutlivesItsSender(t *testing.T) {
	each(t, func(s *shop) {
		var replica atomic.Int64
		lagging := config{Load: func(context.Context, int) (int, error) { return int(replica.Load()), nil }}
		reader := s.loader(s.client, lagging)
		lagging.InvalidateAgain = time.Hour
		writer, o := s.loader(s.client, lagging), s.open()
		require.NoError(s, o.Transact(s.Context(), s.change(o, 1, 5, writer.Ref(1))))
		require.NoError(s, o.Close())
		require.NoError(s, writer.Close())
		require.Zero(s, s.cached(reader, 1))

		replica.Store(5)
		stranger := s.open()
		var wait int64
		require.NoError(s, s.db.QueryRowContext(s.Context(), "SELECT due - written FROM shopcache_outbox").Scan(&wait))
		assert.InDelta(s, time.Hour.Milliseconds(), wait, float64(patience.Milliseconds()))
		s.d.Exec(s, "UPDATE shopcache_outbox SET due = due - 3600000") // the hour passes
		s.awaitPrice(reader, 1, 5)
		s.awaitEmpty()
		assert.Equal(s, outbox.Stats{Repeated: 1}, stranger.Stats())
	})
}

func TestDamagedRowsClearTheirCacheAndBlockNobody(t *testing.T) {
	each(t, func(s *shop) {
		s.prime(s.client, 1)
		s.prime(s.client, 2)
		l, o := s.loader(s.client, config{}), s.open()
		tx := s.begin(o, 1, 5, l.Ref(9))
		for _, damage := range []string{"UPDATE shopcache_outbox SET cache_name = 'no name'", "UPDATE shopcache_outbox SET refs = 'k~'"} {
			_, err := tx.ExecContext(s.Context(), damage)
			require.NoError(s, err)
			require.NoError(s, o.Add(s.Context(), tx, l.Ref(9)))
		}
		require.NoError(s, tx.Commit())
		s.awaitEmpty()
		assert.Equal(s, 5, s.price(l, 1))
		assert.GreaterOrEqual(s, o.Stats().Damaged, int64(2))
	})
}

func TestCacheThatRedisRefusesBlocksNoOther(t *testing.T) {
	each(t, func(s *shop) {
		s.srv.OnEach(s, "ACL", "SETUSER", "default", "resetkeys", "~cache:"+s.name+":*")
		l, o := s.loader(s.client, config{}), s.open()
		require.Zero(s, s.cached(l, 1))
		refused, err := cache.New(s.client, pricesOf(s.db, "refused-"+s.name, config{}))
		require.NoError(s, err)

		tx := s.begin(o, 1, 5)
		const several = 600 // pages of them
		for id := range several {
			require.NoError(s, o.Add(s.Context(), tx, refused.Ref(id)))
		}
		require.NoError(s, refused.Close())
		require.NoError(s, o.Add(s.Context(), tx, l.Ref(1)))
		require.NoError(s, tx.Commit())
		s.awaitPrice(l, 1, 5)
		s.await("the other cache's row to go", func() bool { return s.rows() == several })

		s.srv.OnEach(s, "ACL", "SETUSER", "default", "allkeys")
		s.awaitEmpty()
	})
}
