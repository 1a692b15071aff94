package postgres

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/cache/follow/internal/command"
	"github.com/shopcache/shopcache/cache/follow/internal/followtest"
	"github.com/shopcache/shopcache/internal/testkit/dbserver"
	"github.com/shopcache/shopcache/internal/testkit/proctest"
)

var advice = regexp.MustCompile(`Run: (.*)`)

// refusal returns the message of the ErrSetup that Open must give.
func refusal(r *followtest.Rig, cfg follow.Config) string {
	r.Helper()
	_, err := Open(r.Context(), r.Client, r.Address, cfg)
	require.ErrorIs(r, err, follow.ErrSetup)
	return err.Error()
}

func (s servers) testSetup(t *testing.T) {
	for message, statements := range map[string][]string{
		"there is no publication":       {"DROP PUBLICATION shopcache_$t"},
		"leaves some changes out":       {"ALTER PUBLICATION shopcache_$t SET (publish = 'insert, update, delete')"},
		"TRUNCATE of a partition":       {"ALTER PUBLICATION shopcache_$t SET (publish_via_partition_root)"},
		"is not published":              {"ALTER PUBLICATION shopcache_$t DROP TABLE $t"},
		"leaves out rows or columns":    {"ALTER PUBLICATION shopcache_$t SET TABLE $t_low WHERE (id > 5), $t_high (v)"},
		"would not carry the old value": {"ALTER TABLE $t_high REPLICA IDENTITY NOTHING"},
		"is not logged":                 {"ALTER TABLE $t_high SET UNLOGGED"},
	} {
		t.Run("its own statement mends: "+message, func(t *testing.T) {
			r := s.Rig(t, partitioned...)
			r.Exec(statements...)
			got := refusal(r, r.Config())
			require.Contains(t, got, message)
			var done string
			for _, match := range advice.FindAllStringSubmatch(got, -1) {
				if match[1] != done {
					done = match[1]
					r.Exec(done)
				}
			}
			r.Start(r.Config())
			r.Read("11")
			r.Exec("UPDATE $t SET v = 'new'")
			r.AwaitValue("11", "new")
		})
	}

	t.Run("tables and columns", func(t *testing.T) {
		r := s.Rig(t, "CREATE TABLE $t (id INT, v TEXT, day DATE, twice INT GENERATED ALWAYS AS (2 * id) STORED, PRIMARY KEY (id) INCLUDE (v))",
			"CREATE VIEW $t_shown AS SELECT * FROM $t")
		for message, table := range map[string][2]string{
			"does not exist": {"$t_missing", "id"}, "is a view": {"$t_shown", "id"}, "has no column ID": {"$t", "ID"},
			"has the type date": {"public.$t", "day"}, "is generated": {"$t", "twice"}, "REPLICA IDENTITY FULL": {"$t", "v"},
		} {
			cfg := r.Config()
			cfg.Tables[0].Name, cfg.Tables[0].Key = r.SQL(table[0]), table[1]
			assert.Contains(t, refusal(r, cfg), message)
		}
		assert.Contains(t, refusal(r, r.Mapped(func(follow.Change) []cache.Ref { return nil }, "id", "day")), ".day. Run: ALTER TABLE")
	})

	t.Run("names that need quotes", func(t *testing.T) {
		r := s.Rig(t, `CREATE SCHEMA "It's"`, `CREATE TABLE "It's"."a ""b" ("Key;" INT PRIMARY KEY)`, "CREATE TABLE $t (id INT, v TEXT)")
		cfg := r.Config()
		cfg.Tables[0].Name, cfg.Tables[0].Key = `It's.a "b`, "Key;"
		r.Exec(advice.FindStringSubmatch(refusal(r, cfg))[1])
		f := r.Start(cfg)
		r.Exec(`INSERT INTO "It's"."a ""b" VALUES (1)`)
		r.Await("the row is dealt with", func() bool { return f.Stats().Rows == 1 })
	})

	t.Run("the right to replicate is all that it needs", func(t *testing.T) {
		own := *s.Subject
		r := own.Rig(t)
		r.Exec("CREATE ROLE follower LOGIN PASSWORD '" + dbserver.Password + "'")
		own.Address = s.postgres.DSN("follower", dbserver.Database)
		r.Exec(advice.FindStringSubmatch(refusal(r, r.Config()))[1])
		r.Start(r.Config())
		r.Read("1")
		r.Exec("UPDATE $t SET v = 'new'")
		r.AwaitValue("1", "new")
	})

	t.Run("it will not be a synchronous standby", func(t *testing.T) {
		r := s.Rig(t)
		f := r.Start(r.Config())
		r.Exec("ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (*)'", reload)
		defer r.Exec("ALTER SYSTEM RESET synchronous_standby_names", reload)
		r.Await("it has left", func() bool { return f.Stats().Misconfigured && !f.Stats().Working })
		assert.Contains(t, refusal(r, r.Config()), "synchronous_standby_names has *")
	})

	t.Run("its queries are not compiled", func(t *testing.T) {
		d, err := openDatabase("the address", s.Address, "n")
		require.NoError(t, err)
		defer d.Close()
		var jit string
		require.NoError(t, d.QueryRowContext(t.Context(), "SHOW jit").Scan(&jit))
		assert.Equal(t, "off", jit)
	})

	t.Run("no message holds a password", func(t *testing.T) {
		nobody, there := proctest.FreeAddr(t), s.postgres.Addr
		_, port, _ := strings.Cut(there, ":")
		for address, message := range map[string]string{
			"postgres://shop:secret@" + nobody + "/shop":                         "cannot use the database at " + nobody,
			"postgres://shop:secret@" + there + "/shop":                          "password authentication failed",
			"postgres://shop;secret@" + there + "/shop":                          "cannot use the database",
			"postgres://shop:secret/x@" + there + "/shop":                        "percent-encoded",
			"postgres://shop:secret%zz@" + there + "/shop":                       "percent-encoded",
			"postgres://shop@" + there + "/shop?sslmode=secret":                  "percent-encoded",
			"postgres://shop:1@" + there + "/shop?passwd=secret":                 "password authentication failed",
			"host=127.0.0.1 port=" + port + " user=shop dbname= password=secret": "want postgres://",
			"shop:secret@tcp(" + there + ")/shop":                                "want postgres://",
		} {
			var output followtest.Log
			args := []string{"-postgres", address, "-redis", s.Redis.Addrs()[0], "-name", "n", "-table", "t", "-key", "id", "-cache", "c"}
			assert.NotEqual(t, command.ExitOK, program.Run(t.Context(), args, &output, &output))
			assert.Contains(t, output.String(), message)
			assert.NotContains(t, output.String(), "secret")
		}
	})
}

func (s servers) testSlot(t *testing.T) {
	// stopped returns a Rig that has cached a row, and changed it while no follower ran.
	stopped := func(t *testing.T) *followtest.Rig {
		r := s.Rig(t)
		require.NoError(t, r.Start(r.Config()).Close())
		r.Await("the slot is free", func() bool { return is(r, "NOT active FROM pg_replication_slots WHERE slot_name = 'shopcache_$t'") })
		r.Read("1")
		r.Exec("UPDATE $t SET v = 'new' WHERE id = 1")
		r.Logged.Reset()
		return r
	}
	burnWAL := func(r *followtest.Rig) {
		for range 3 {
			r.Exec("CREATE TABLE $t_other AS SELECT 1", "DROP TABLE $t_other", "SELECT pg_switch_wal()", "CHECKPOINT")
		}
	}

	t.Run("an idle table keeps no WAL", func(t *testing.T) {
		r := s.Rig(t)
		f := r.Start(r.Config())
		var before string
		burnWAL(r)
		require.NoError(t, r.DB.QueryRow("SELECT pg_current_wal_lsn()::text").Scan(&before))
		r.Await("the slot has moved on", func() bool {
			r.Exec("CHECKPOINT")
			return is(r, "restart_lsn >= '"+before+"' FROM pg_replication_slots WHERE slot_name = 'shopcache_$t'")
		})
		r.Await("what it keeps is reported", func() bool { return f.Stats().RetainedBytes > 0 })
	})

	for name, lose := range map[string]func(*followtest.Rig){
		"dropped": func(r *followtest.Rig) { r.Exec(dropSlot) },
		"moved by another": func(r *followtest.Rig) {
			r.Exec("SELECT pg_replication_slot_advance('shopcache_$t', pg_current_wal_lsn())")
		},
		"given up by the server": func(r *followtest.Rig) {
			r.Exec("ALTER SYSTEM SET max_slot_wal_keep_size = 0", reload)
			defer r.Exec("ALTER SYSTEM RESET max_slot_wal_keep_size", reload)
			r.Await("it is lost", func() bool {
				burnWAL(r)
				return is(r, "wal_status = 'lost' FROM pg_replication_slots WHERE slot_name = 'shopcache_$t'")
			})
		},
	} {
		t.Run("a slot that was "+name, func(t *testing.T) {
			r := stopped(t)
			lose(r)
			r.Launch(r.Client, r.Config())
			r.AwaitValue("1", "new")
			r.AwaitLog("cleared the caches")
		})
	}

	for _, encoding := range []string{"SQL_ASCII", "WIN1252"} {
		t.Run("a value in "+encoding+" that the server cannot send", func(t *testing.T) {
			own, name := *s.Subject, strings.ToLower(encoding)
			s.Rig(t).Exec("CREATE DATABASE " + name + " TEMPLATE template0 ENCODING " + encoding)
			own.Address = s.postgres.DSN(dbserver.User, name)
			r := own.Rig(t)
			r.Start(r.Config())
			r.Read("1")
			r.Exec(`UPDATE $t SET v = E'\x81' WHERE id = 2`, "UPDATE $t SET v = 'new' WHERE id = 1")
			r.AwaitValue("1", "new")
		})
	}

	t.Run("a new slot says what it waits for", func(t *testing.T) {
		r := s.Rig(t)
		tx, err := r.DB.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = tx.Exec(r.SQL("UPDATE $t SET v = 'new'"))
		require.NoError(t, err)
		r.Launch(r.Client, r.Config())
		r.AwaitLog("waits for all open writes")
		r.Read("1")
		require.NoError(t, tx.Commit())
		r.AwaitValue("1", "new")
	})

	t.Run("the stream goes on while the catalog cannot be read", func(t *testing.T) {
		r := s.Rig(t)
		r.Start(r.Config())
		tx, err := r.DB.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		defer func() { require.NoError(t, tx.Rollback()) }()
		_, err = tx.Exec("LOCK TABLE pg_enum") // later servers also wait for any published table
		require.NoError(t, err)
		r.AwaitLog("looking for changed table definitions fails")
		r.Read("1")
		r.Exec("UPDATE $t SET v = 'new'")
		r.AwaitValue("1", "new")
	})

	t.Run("a name that is taken by followers of other tables", func(t *testing.T) {
		r := s.Rig(t)
		r.Start(r.Config())
		cfg := r.Mapped(func(follow.Change) []cache.Ref { return nil }, "id", "id")
		r.Launch(r.Client, cfg)
		r.AwaitLog("a follower with this name holds the slot")
	})

	t.Run("a database that crashes, and then comes back with no logical WAL", func(t *testing.T) {
		own := *s.Subject
		own.Retire = nil
		r := own.Rig(t)
		r.DB.SetMaxIdleConns(0)
		f := r.Start(r.Config())
		r.Read("1")
		r.Logged.Reset()
		require.NoError(t, s.postgres.Restart(t.Context()))
		r.Exec("UPDATE $t SET v = 'new' WHERE id = 1")
		r.AwaitValue("1", "new")
		assert.NotContains(t, r.Logged.String(), "cleared")

		require.NoError(t, f.Close())
		r.Await("the slot is dropped", func() bool { return r.Try(dropSlot) == nil })
		r.Exec("CHECKPOINT")
		require.NoError(t, s.postgres.Restart(t.Context(), "--wal_level=replica"))
		assert.Contains(t, refusal(r, r.Config()), "ALTER SYSTEM SET wal_level = logical")
	})
}
