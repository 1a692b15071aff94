package mysql

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/follow/internal/command"
	"github.com/shopcache/shopcache/cache/follow/internal/engine"
	"github.com/shopcache/shopcache/cache/follow/internal/followtest"
	"github.com/shopcache/shopcache/internal/testkit/mariadbtest"
	"github.com/shopcache/shopcache/internal/testkit/proctest"
)

// refused runs the program, and checks how it fails.
func refused(t *testing.T, status int, message string, args ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var output followtest.Log
	assert.Equal(t, status, program.Run(ctx, args, &output, &output), message)
	assert.Contains(t, output.String(), message)
	assert.NotContains(t, output.String(), "secret")
}

// with returns args with another value for a flag.
func with(args []string, flag, value string) []string {
	args = slices.Clone(args)
	args[slices.Index(args, flag)+1] = value
	return args
}

func (s *servers) testSetup(t *testing.T) {
	t.Run("settings", func(t *testing.T) {
		b := s.bench(t)
		for _, setting := range [][3]string{
			{"binlog_format", "STATEMENT", "ROW"}, {"binlog_format", "MIXED", "ROW"},
			{"binlog_row_image", "MINIMAL", "FULL"}, {"binlog_row_metadata", either(s, "NO_LOG", "MINIMAL"), "FULL"},
		} {
			name, wrong, right := setting[0], setting[1], setting[2]
			b.exec("SET GLOBAL " + name + " = " + wrong)
			refused(t, command.ExitFailed, name+" is "+wrong+" and must be "+right+". Run: SET GLOBAL "+name+" = "+right, b.args()...)
			b.exec("SET GLOBAL " + name + " = " + right)
		}
		refused(t, command.ExitFailed, "binlog_ignore_db leaves unlogged out", with(b.args(), "-table", "unlogged.items")...)
	})

	t.Run("tables", func(t *testing.T) {
		b := s.bench(t, items, "CREATE VIEW shown AS SELECT * FROM items",
			"CREATE TABLE padded (id BINARY(16))", "CREATE TABLE wide (id CHAR(9) CHARSET utf16)")
		for table, message := range map[string]string{
			"missing": "does not exist", "shown": "is a view", "padded": "has the type binary", "wide": "has the character set utf16",
		} {
			refused(t, command.ExitFailed, message, with(b.args(), "-table", b.name+"."+table)...)
		}
		refused(t, command.ExitFailed, "has no column s`ku", with(b.args(), "-key", "s`ku")...)
		refused(t, command.ExitFailed, "-cache of", with(b.args(), "-cache", "a b")...)
		refused(t, command.ExitFailed, "-filter of", b.args("-false-positives", "0.9")...)
	})

	t.Run("a cascade is pointed out", func(t *testing.T) {
		b := s.bench(t, "CREATE TABLE kinds (id INT PRIMARY KEY)",
			"CREATE TABLE items (id INT, kind INT, v TEXT, FOREIGN KEY (kind) REFERENCES kinds (id) ON DELETE CASCADE)")
		b.exec("CREATE USER reader@'127.0.0.1'", "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO reader@'127.0.0.1'",
			"GRANT SELECT (id), REFERENCES (id) ON items TO reader@'127.0.0.1'")
		b.launch(b.client, b.parse(with(b.args(), "-mysql", "reader@tcp("+s.mariadb.Addr()+")/")))
		b.awaitLog("following")
		assert.Contains(t, b.log.String(), "a foreign key cascades")

		b.settle()
		b.exec("INSERT INTO kinds VALUES (5)", "INSERT INTO items VALUES (1, 5, 'old')")
		b.settle()
		b.read("1")
		b.exec("DELETE FROM kinds")
		b.settle()
		assert.Empty(t, b.cached(), "the grant of the first release is enough for deletes")
	})

	t.Run("a filtered log is pointed out", func(t *testing.T) {
		assert.Contains(t, s.bench(t).start().log.String(), "setting=binlog_ignore_db")
		assert.Equal(t, "binlog_do_db", serverState{only: "shop"}.filteredBy())
		assert.Empty(t, serverState{}.filteredBy())
	})

	t.Run("a replica that does not log what it applies is refused", func(t *testing.T) {
		if s.mariadb.IsMySQL() {
			t.Skip("MySQL logs it by default")
		}
		b := s.bench(t)
		b.exec("CHANGE MASTER TO master_host = '127.0.0.1'", "START SLAVE SQL_THREAD") // which connects to nothing
		defer b.exec("STOP SLAVE", "RESET SLAVE ALL")
		refused(t, command.ExitFailed, "put log_slave_updates in its configuration", b.args()...)
	})

	t.Run("session settings do not spoil a rebuild", func(t *testing.T) {
		b := s.bench(t, "CREATE TABLE items (id VARCHAR(9) CHARSET utf8mb4, v TEXT)", "INSERT INTO items VALUES ('é', '')")
		b.exec("SET GLOBAL autocommit = 0")
		defer b.exec("SET GLOBAL autocommit = 1")
		db, err := openDatabase("", s.mariadb.DSN()+"?charset=latin1&unknown=1")
		require.NoError(t, err)
		defer func() { _ = db.Close() }()
		keys := func() (all []string) {
			for key, err := range db.Keys(t.Context(), &engine.Table{Schema: b.name, Name: "items", Columns: []string{"id"}}) {
				require.NoError(t, err)
				all = append(all, key)
			}
			return all
		}
		assert.Equal(t, []string{"é"}, keys())
		b.exec("INSERT INTO items VALUES ('new', '')", "COMMIT")
		assert.Len(t, keys(), 2)
	})

	t.Run("addresses", func(t *testing.T) {
		args := s.bench(t).args()
		nobody := proctest.FreeAddr(t)
		refused(t, command.ExitFailed, "cannot use the database at "+nobody, with(args, "-mysql", "shop:secret@tcp("+nobody+")/shop")...)
		refused(t, command.ExitFailed, "Access denied", with(args, "-mysql", strings.Replace(s.mariadb.DSN(), mariadbtest.Password, "other-secret", 1))...)
		refused(t, command.ExitFailed, "cannot use the database", with(args, "-mysql", "shop;secret@tcp("+s.mariadb.Addr()+")/shop")...)
		refused(t, command.ExitFailed, "connecting to Redis at "+nobody, with(args, "-redis", ":secret@"+nobody)...)
		refused(t, command.ExitFailed, "percent-encode", with(args, "-redis", "redis://:secret/@"+nobody)...)
		refused(t, command.ExitFailed, "WRONGPASS", with(args, "-redis", "nobody:secret@"+s.redis.Addrs()[0])...)
	})

	t.Run("privileges", func(t *testing.T) {
		b := s.bench(t)
		args := with(b.args(), "-mysql", "follower:secret@tcp("+s.mariadb.Addr()+")/")
		b.exec("CREATE USER follower@'127.0.0.1' IDENTIFIED BY 'secret'")
		grant := func(right string) string { return "GRANT " + right + " TO `follower`@`127.0.0.1`" }
		columns := grant("SELECT (`id`) ON `" + b.name + "`.`items`")
		for _, step := range [][2]string{
			{grant("REPLICATION CLIENT ON *.*"), grant("REPLICATION CLIENT ON *.*")},
			{"lacks SELECT on it. If so, run: " + columns, grant("SELECT (v) ON items")},
			{"Run: " + columns, grant("SELECT (id) ON items")},
			{grant("REPLICATION SLAVE ON *.*"), grant("REPLICATION SLAVE ON *.*")},
		} {
			refused(t, command.ExitFailed, step[0], args...)
			b.exec(step[1])
		}
		b.launch(b.client, b.parse(args))
		b.settle()
		b.awaitInFilter("1")
		assert.Contains(t, b.log.String(), "GRANT REFERENCES ON")
	})
}

func TestBadFlags(t *testing.T) {
	nobody := proctest.FreeAddr(t)
	good := []string{"-mysql", "u:secret@tcp(" + nobody + ")/shop", "-redis", nobody, "-table", "items", "-key", "id", "-cache", "a"}
	plus := func(more ...string) []string { return slices.Concat(good, more) }
	for _, c := range []struct {
		message string
		args    []string
	}{
		{"are required", nil},
		{"are required", good[2:]},
		{"-redis is empty", with(good, "-redis", " ")},
		{"-mysql: want", with(good, "-mysql", "mysql://u:secret@"+nobody+"/shop")},
		{"-mysql is given twice", plus("-mysql", "secret")},
		{"name its database", with(good, "-mysql", "u:secret@tcp("+nobody+")/")},
		{"-key must come after its -table", slices.Concat([]string{"-key", "id"}, good)},
		{"-key is given twice", plus("-key", "sku")},
		{"other needs -key and -cache", plus("-table", "other")},
		{"both -filter and -capacity", plus("-filter", "f")},
		{"both -filter and -capacity", plus("-capacity", "9")},
		{"-capacity wants", plus("-capacity", "many")},
		{"-filter f is given twice", plus("-filter", "f", "-capacity", "9", "-table", "t", "-key", "id", "-cache", "b", "-filter", "f", "-capacity", "9")},
		{"-again wants", plus("-again", "0")},
		{"no flag in front", plus("secret")},
		{"starts with -p", plus("-psecret")},
		{"such as strict", with(good, "-mysql", good[1]+"?strict=true")},
		{"no flag -dsn", plus("-dsn=secret")},
	} {
		refused(t, command.ExitUsage, c.message, c.args...)
	}
}
