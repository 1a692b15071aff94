package mysql

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/cache/follow/internal/engine"
)

func (s *servers) testColumns(t *testing.T) {
	r := s.subject().Rig(t, `CREATE TABLE $t (id BINARY(4), size ENUM('small', 'très') CHARSET latin1, big BIGINT UNSIGNED,
		note TEXT CHARSET latin1, raw BLOB, flag BIT(1), made YEAR, page JSON, sizes SET('a'))`)
	next := r.Watch("ID", "size", "big", "note", "raw", "flag", "made", "page")
	r.Exec(`INSERT INTO $t VALUES (x'6100', 'très', 18446744073709551615, 'é€', x'ff00', 1, 2030, '[1]', 'a')`)
	row := next().New
	assert.Equal(t, []any{"a\x00\x00\x00", "très", uint64(1<<64 - 1), "é€", "\xff\x00", true, int64(2030), "[1]"},
		[]any{row.Text("id"), row.Text("size"), row.Uint("big"), row.Text("note"), row.Text("raw"), row.Bool("flag"), row.Int("made"), row.Text("page")})

	_, err := Open(t.Context(), r.Client, r.Address, r.Mapped(func(follow.Change) []cache.Ref { return nil }, "sizes"))
	assert.ErrorIs(t, err, follow.ErrSetup)
	assert.ErrorContains(t, err, "has the type set")
}

func (s *servers) testCascades(t *testing.T) {
	b := s.bench(t, "CREATE TABLE aisles (id INT PRIMARY KEY)", "INSERT INTO aisles VALUES (1), (2)",
		"CREATE TABLE kinds (id INT PRIMARY KEY, label TEXT, aisle INT, FOREIGN KEY (aisle) REFERENCES aisles (id) ON DELETE CASCADE)",
		"INSERT INTO kinds VALUES (1, '', 1), (2, '', 2), (3, '', 2)",
		"CREATE TABLE items (id INT, v TEXT, kind INT)", "INSERT INTO items VALUES (1, 'old', 1), (2, 'old', 2), (3, 'old', 3)")
	const user = " TO cascader@'127.0.0.1'"
	b.exec("CREATE USER cascader@'127.0.0.1'", "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.*"+user,
		fromTheDocs(t, `GRANT SELECT .*? ON`)+" items"+user, fromTheDocs(t, `GRANT REFERENCES ON`)+" $db.*"+user)
	b.launch(b.client, b.parse(with(b.args(), "-mysql", "cascader@tcp("+s.mariadb.Addr()+")/")))
	b.settle()
	b.exec("ALTER TABLE items ADD FOREIGN KEY (kind) REFERENCES kinds (id) ON DELETE CASCADE ON UPDATE CASCADE")
	b.settle()

	b.read("1")
	b.exec("UPDATE kinds SET label = 'new'", "INSERT INTO kinds VALUES (4, '', 1)")
	b.settle()
	assert.Equal(t, []string{"1"}, b.cached(), "nothing has cascaded")

	for _, c := range [][2]string{{"1", "UPDATE kinds SET id = 9 WHERE id = 1"}, {"2", "DELETE FROM kinds WHERE id = 2"}, {"3", "DELETE FROM aisles WHERE id = 2"}} {
		b.read(c[0])
		b.exec(c[1])
		b.settle()
		assert.Empty(t, b.cached(), c[1])
	}
	require.NoError(t, b.stop())
	assert.Contains(t, b.start().log.String(), "DROP FOREIGN KEY `items_ibfk_1`")
}

func TestSemiSyncTimeoutIsWaitedForWithoutGTIDs(t *testing.T) {
	settings := map[string]string{"rpl_semi_sync_source_enabled": "ON", "rpl_semi_sync_source_wait_point": "AFTER_SYNC", "rpl_semi_sync_source_timeout": "10000"}
	server := serverState{semiSync: semiSyncTimeout(settings)}
	r := newReader([]*engine.Table{{}}, nil, server, position{})
	r.skipTo(server, engine.ErrNoPosition)
	assert.Equal(t, 10*time.Second, r.take().Again)

	settings["rpl_semi_sync_source_timeout"] = "4294967295"
	assert.Equal(t, maxSemiSync, semiSyncTimeout(settings))
	settings["rpl_semi_sync_source_wait_point"] = "AFTER_COMMIT"
	assert.Zero(t, semiSyncTimeout(settings))
}
