package postgres

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/cache/follow/internal/engine"
	"github.com/shopcache/shopcache/cache/follow/internal/followtest"
)

var partitioned = []string{
	"CREATE TABLE $t (id INT PRIMARY KEY, v TEXT) PARTITION BY RANGE (id)",
	"CREATE TABLE $t_low PARTITION OF $t FOR VALUES FROM (0) TO (10)",
	"CREATE TABLE $t_high (v TEXT, id INT PRIMARY KEY)",
	"ALTER TABLE $t ATTACH PARTITION $t_high FOR VALUES FROM (10) TO (20)",
	"INSERT INTO $t VALUES (1, 'old'), (11, 'old')",
}

func (s servers) testRows(t *testing.T) {
	t.Run("values that are stored out of line", func(t *testing.T) {
		for identity, column := range map[string]string{"FULL": "v", "DEFAULT": "id"} {
			r := s.Rig(t, "CREATE TABLE $t (id TEXT PRIMARY KEY, v TEXT, n INT)", "ALTER TABLE $t REPLICA IDENTITY "+identity,
				"ALTER TABLE $t ALTER id SET STORAGE EXTERNAL, ALTER v SET STORAGE EXTERNAL",
				"INSERT INTO $t VALUES (repeat('k', 2500), repeat('k', 2500), 0)")
			next := r.Watch(column)
			r.Exec("UPDATE $t SET n = 1")
			change := next()
			assert.Len(t, change.Old.Text(column), 2500)
			assert.Equal(t, change.Old, change.New)
		}
	})

	t.Run("types", func(t *testing.T) {
		r := s.Rig(t, "CREATE DOMAIN $t_raw AS BYTEA", "CREATE TABLE $t (id UUID, raw $t_raw, at TIMESTAMPTZ)", wholeRows,
			"ALTER ROLE shop SET DateStyle = German", "ALTER ROLE shop SET bytea_output = escape")
		defer r.Exec("ALTER ROLE shop RESET ALL")
		next := r.Watch("id", "raw", "at")
		r.Exec(`INSERT INTO $t VALUES ('A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', '\x00ff', '2030-02-03 04:05:06+05:30')`)
		row := next().New
		assert.Equal(t, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", row.Text("id"))
		assert.Equal(t, "\x00\xff", row.Text("raw"))
		assert.Equal(t, time.Date(2030, 2, 2, 22, 35, 6, 0, time.UTC), row.Time("at"))
	})

	t.Run("domains of domains", func(t *testing.T) {
		r := s.Rig(t, "CREATE DOMAIN $t_code AS CHAR(5)", "CREATE DOMAIN $t_sku AS $t_code",
			"CREATE DOMAIN $t_raw AS BYTEA", "CREATE DOMAIN $t_hash AS $t_raw", "CREATE TABLE $t (id $t_sku, raw $t_hash)", wholeRows)
		next := r.Watch("id", "raw")
		r.Exec("INSERT INTO $t VALUES ('a', 'b')")
		row := next().New
		assert.Equal(t, []string{"a", "b"}, []string{row.Text("id"), row.Text("raw")})
	})

	t.Run("a cascade, beside a table that is not followed", func(t *testing.T) {
		r := s.Rig(t, "CREATE TABLE $t_kinds (id INT PRIMARY KEY)", "INSERT INTO $t_kinds VALUES (5)",
			"CREATE TABLE $t (id INT PRIMARY KEY, v TEXT, kind INT REFERENCES $t_kinds ON DELETE CASCADE)", "INSERT INTO $t VALUES (1, 'old', 5)")
		r.Exec("ALTER PUBLICATION shopcache_$t ADD TABLE $t_kinds")
		f := r.Start(r.Config())
		r.Read("1", "2")
		r.Exec("DELETE FROM $t_kinds")
		r.Await("the row is dealt with", func() bool { return f.Stats().Rows == 1 })
		loads := r.Loads.Load()
		assert.Equal(t, []string{followtest.Absent, followtest.Absent}, r.Read("1", "2"))
		assert.Equal(t, loads+1, r.Loads.Load())
	})

	t.Run("partitions", func(t *testing.T) {
		r := s.Rig(t, partitioned...)
		f := r.Start(r.Config())
		r.Read("1", "11", "12")
		r.Exec("UPDATE $t SET v = 'new' WHERE id = 11", "UPDATE $t SET id = 12 WHERE id = 1")
		r.Await("the rows are dealt with", func() bool { return f.Stats().Rows == 3 })
		assert.Equal(t, []string{followtest.Absent, "new", "old"}, r.Read("1", "11", "12"))
		r.Exec("TRUNCATE $t_high")
		r.AwaitValue("11", followtest.Absent)
	})

	t.Run("a partition that came and went between two looks", func(t *testing.T) {
		r := s.Rig(t, partitioned...)
		require.NoError(t, r.Start(r.Config()).Close())
		r.Exec("CREATE TABLE $t_brief PARTITION OF $t DEFAULT", "INSERT INTO $t VALUES (50, 'brief')")
		r.Read("50")
		r.Exec("DROP TABLE $t_brief")
		r.Launch(r.Client, r.Config())
		r.AwaitValue("50", followtest.Absent)
	})

	t.Run("rows from a time with another replica identity", func(t *testing.T) {
		r := s.Rig(t)
		r.Exec(wholeRows)
		cfg := r.Mapped(func(c follow.Change) []cache.Ref { return []cache.Ref{r.Loader.Ref(c.Old.Text("kind"))} }, "kind")
		require.NoError(t, r.Start(cfg).Close())
		r.Read("1")
		r.Exec("ALTER TABLE $t REPLICA IDENTITY DEFAULT", "UPDATE $t SET v = 'new', kind = 0", wholeRows)
		r.Launch(r.Client, cfg)
		r.AwaitValue("1", "new")
	})
}

// testDefinitions makes changes that the stream does not show, under a running follower and while none runs.
func (s servers) testDefinitions(t *testing.T) {
	for name, c := range map[string]struct {
		table, statements []string
		want              string
	}{
		"a rewrite that keeps the type": {nil, []string{"ALTER TABLE $t ALTER v TYPE VARCHAR(20) USING 'new'"}, "new"},
		"a renamed label": {[]string{"CREATE TYPE $t_label AS ENUM ('old', 'later')", "CREATE TABLE $t (id INT PRIMARY KEY, v $t_label)",
			"INSERT INTO $t VALUES (1, 'old')"}, []string{"ALTER TYPE $t_label RENAME VALUE 'old' TO 'new'", "ALTER TYPE $t_label ADD VALUE 'old'"}, "new"},
		"a detached partition": {partitioned, []string{"ALTER TABLE $t DETACH PARTITION $t_low"}, followtest.Absent},
		"a swap": {nil, []string{"CREATE TABLE $t_new (LIKE $t INCLUDING ALL)", "INSERT INTO $t_new VALUES (1, 'new')",
			"ALTER PUBLICATION shopcache_$t ADD TABLE $t_new", "DROP TABLE $t; ALTER TABLE $t_new RENAME TO $t"}, "new"},
		"a time out of the publication": {nil, []string{"ALTER PUBLICATION shopcache_$t DROP TABLE $t", "UPDATE $t SET v = 'new'",
			"ALTER PUBLICATION shopcache_$t ADD TABLE $t"}, "new"},
		"a time with no publication": {nil, []string{"DROP PUBLICATION shopcache_$t", "UPDATE $t SET v = 'new'",
			"CREATE PUBLICATION shopcache_$t FOR TABLE $t"}, "new"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, stopped := range []bool{false, true} {
				r := s.Rig(t, c.table...)
				f := r.Start(r.Config())
				r.Read("1")
				if stopped {
					require.NoError(t, f.Close())
				}
				r.Exec(c.statements...)
				if stopped {
					f = r.Launch(r.Client, r.Config())
				}
				r.AwaitValue("1", c.want)
				r.Exec("INSERT INTO $t VALUES (13, 'old')")
				r.Await("rows are mapped again", func() bool { return r.Try("UPDATE $t SET v = v WHERE id = 13") == nil && f.Stats().Rows > 0 })
				r.Read("13")
				r.Exec("UPDATE $t SET v = 'later' WHERE id = 13")
				r.AwaitValue("13", "later")
			}
		})
	}

	for name, c := range map[string]struct{ table, before, away, back []string }{
		"a time unlogged": {table: partitioned,
			away: []string{"ALTER TABLE $t_low SET UNLOGGED"}, back: []string{"UPDATE $t SET v = 'new' WHERE id = 1", "ALTER TABLE $t_low SET LOGGED"}},
		"a time with its schema out of the publication": {before: []string{"ALTER PUBLICATION shopcache_$t SET TABLES IN SCHEMA public"},
			away: []string{"ALTER PUBLICATION shopcache_$t DROP TABLES IN SCHEMA public"},
			back: []string{"UPDATE $t SET v = 'new'", "ALTER PUBLICATION shopcache_$t ADD TABLES IN SCHEMA public"}},
		"a swap that is taken back": {before: []string{"CREATE TABLE $t_b AS TABLE $t", "UPDATE $t SET v = 'new'"},
			away: []string{"ALTER TABLE $t RENAME TO $t_a; ALTER TABLE $t_b RENAME TO $t"},
			back: []string{"ALTER TABLE $t RENAME TO $t_b; ALTER TABLE $t_a RENAME TO $t"}},
	} {
		t.Run("between two looks, "+name, func(t *testing.T) {
			r := s.Rig(t, c.table...)
			r.Exec(c.before...)
			require.NoError(t, r.Start(r.Config()).Close())
			r.Exec(c.away...)
			require.Equal(t, []string{"old"}, r.Read("1"))
			r.Exec(c.back...)
			r.Launch(r.Client, r.Config())
			r.AwaitValue("1", "new")
		})
	}

	t.Run("a write that is still open when its table is published", func(t *testing.T) {
		r := s.Rig(t)
		f := r.Start(r.Config())
		r.Exec("ALTER PUBLICATION shopcache_$t DROP TABLE $t")
		r.Await("it is noticed", func() bool { return f.Stats().Misconfigured })
		tx, err := r.DB.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = tx.Exec(r.SQL("UPDATE $t SET v = 'new'"))
		require.NoError(t, err)
		r.Exec("ALTER PUBLICATION shopcache_$t ADD TABLE $t")
		r.Await("the cache is cleared", func() bool { return !f.Stats().Misconfigured })
		require.Equal(t, []string{"old"}, r.Read("1"))
		require.NoError(t, tx.Commit())
		r.AwaitValue("1", "new")
	})

	t.Run("a mistake is named while it lasts", func(t *testing.T) {
		r := s.Rig(t)
		f := r.Start(r.Config())
		r.Exec("ALTER PUBLICATION shopcache_$t DROP TABLE $t")
		r.AwaitLog("is not published")
		assert.True(t, f.Stats().Misconfigured)
		r.Exec("ALTER PUBLICATION shopcache_$t ADD TABLE $t")
		r.Await("it is mended", func() bool { return !f.Stats().Misconfigured })
	})
}

// testOvertaking commits a row that needs no standby, behind one that waits for it.
func (s servers) testOvertaking(t *testing.T) {
	r := s.Rig(t)
	f := r.Start(r.Config())
	r.Read("1", "2")
	release := stall(r)
	committed := make(chan error, 1)
	go func() { committed <- r.Try("UPDATE $t SET v = 'new' WHERE id = 1") }()
	r.Await("it waits", func() bool { return is(r, "count(*) = 2 FROM pg_stat_activity WHERE wait_event = 'SyncRep'") })
	r.Exec("BEGIN; SET LOCAL synchronous_commit = local; UPDATE $t SET v = 'new' WHERE id = 2; COMMIT")
	r.AwaitValue("2", "new")
	since := time.Now()
	r.Await("a wrong position would have been saved", func() bool { return time.Since(since) > 4*reportEvery })

	require.NoError(t, f.Close())
	require.Equal(t, []string{"old"}, r.Read("1"))
	release()
	require.NoError(t, <-committed)
	r.Logged.Reset()
	r.Launch(r.Client, r.Config())
	r.AwaitValue("1", "new")
	assert.NotContains(t, r.Logged.String(), "cleared")
}

func TestSnapshotsAcrossTheWrapOfIDs(t *testing.T) {
	s, err := parseSnapshot("4294967290:4294967302:4294967290,4294967300")
	require.NoError(t, err)
	for id, visible := range map[uint64]bool{4294967289: true, 4294967290: false, 4294967295: true, 3: true, 4: false, 5: true, 6: false, 9: false} {
		assert.Equal(t, visible, s.sees(engine.Commit{Series: thatOne, Number: id}), id)
	}
	assert.True(t, s.sees(engine.Commit{Series: allUpTo, Number: 4294967289}))
	assert.False(t, s.sees(engine.Commit{Series: allUpTo, Number: 3}))
}

func FuzzParseSnapshot(f *testing.F) {
	f.Add("10:20:10,14")
	f.Add(":")
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := parseSnapshot(text); err == nil {
			assert.False(t, s.sees(engine.Commit{Series: thatOne, Number: uint64(s.next)}))
		}
	})
}
