package postgres

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/follow/internal/followtest"
	"github.com/shopcache/shopcache/internal/testkit/dbserver"
	"github.com/shopcache/shopcache/internal/testkit/proctest"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) { followtest.Main(m, Main) }

const (
	wholeRows = "ALTER TABLE $t REPLICA IDENTITY FULL"
	dropSlot  = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = 'shopcache_$t'"
	reload    = "SELECT pg_reload_conf()"
)

type servers struct {
	*followtest.Subject
	postgres *dbserver.Server
}

func start(tb testing.TB) servers {
	server, err := dbserver.PostgreSQL(tb.Context(), "--wal_level=logical", "--fsync=off", "--autovacuum=off")
	proctest.Require(tb, err)
	tb.Cleanup(server.Close)
	return servers{&followtest.Subject{
		Open: Open, Flag: "postgres", Driver: server.Driver, Address: server.DSN(dbserver.User, dbserver.Database),
		Redis:   redistest.Start(tb, redistest.Single),
		Prepare: []string{"CREATE PUBLICATION shopcache_$t FOR TABLE $t"}, Retire: []string{dropSlot},
		Stall: stall,
	}, server}
}

// stall names a standby that never comes. It returns once a commit has been seen to wait for it.
func stall(r *followtest.Rig) (release func()) {
	r.Exec("CREATE TABLE $t_probe (n INT)", "ALTER SYSTEM SET synchronous_standby_names = 'absent'", reload)
	var released atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		for !released.Load() {
			_ = r.Try("INSERT INTO $t_probe VALUES (0)")
		}
	}()
	r.Await("commits wait", func() bool { return is(r, "EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')") })
	return func() {
		released.Store(true)
		r.Exec("ALTER SYSTEM RESET synchronous_standby_names", reload)
		<-done
	}
}

// is evaluates a condition.
func is(r *followtest.Rig, condition string) (holds bool) {
	require.NoError(r, r.DB.QueryRow("SELECT "+r.SQL(condition)).Scan(&holds))
	return holds
}

func TestOnPostgreSQL(t *testing.T) {
	s := start(t)
	t.Run("mapping", func(t *testing.T) { s.TestMapping(t, wholeRows) })
	t.Run("delivery", s.TestDelivery)
	t.Run("rows", s.testRows)
	t.Run("definitions", s.testDefinitions)
	t.Run("setup", s.testSetup)
	t.Run("slot", s.testSlot) // last, since it leaves the server with no logical WAL
}

func TestPostgreSQLCommitThatShowsLate(t *testing.T) {
	s := start(t)
	t.Run("is waited for", s.TestStalledCommit)
	t.Run("holds up no other", s.testOvertaking)
}

func TestPostgreSQLFollowersKilledAtRandom(t *testing.T) { start(t).TestStorm(t) }

func TestPostgreSQLMillionRows(t *testing.T) { start(t).TestMillionRows(t, wholeRows) }

func BenchmarkLag(b *testing.B) { start(b).BenchmarkLag(b) }
