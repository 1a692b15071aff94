package mysql

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (s *servers) testRows(t *testing.T) {
	t.Run("insert, update, delete and a changed key", func(t *testing.T) {
		b := s.bench(t).start()
		b.exec("INSERT INTO items VALUES (4, 'old')", "CREATE TABLE other LIKE items", "CREATE TABLE shop.items LIKE items")
		b.settle()
		b.read("1", "2", "3", "4", "5", "6")
		b.exec("UPDATE items SET v = 'new' WHERE id = 1", "DELETE FROM items WHERE id = 2", "UPDATE items SET id = 6 WHERE id = 3",
			"INSERT INTO items VALUES (5, 'new')", "INSERT INTO other VALUES (4, '')", "INSERT INTO shop.items VALUES (4, '')",
			"BEGIN", "DELETE FROM items WHERE id = 4", "ROLLBACK")
		b.settle()
		assert.Equal(t, []string{"4"}, b.cached())
		assert.Equal(t, []string{"new", absent, absent, "old", "new", "old"}, b.read("1", "2", "3", "4", "5", "6"))
		b.awaitInFilter("1", "4", "5", "6")
	})

	t.Run("many rows in one statement", func(t *testing.T) {
		b := s.bench(t, items, `INSERT INTO items WITH RECURSIVE up (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n < 120)
			SELECT a.n * 121 + b.n, 'old' FROM up a, up b`).start()
		var sample []string
		for id := 0; id <= 12_000; id += 400 {
			sample = append(sample, strconv.Itoa(id))
		}
		b.read(sample...)
		b.exec("UPDATE items SET v = 'new' WHERE id > 0")
		b.settle()
		assert.Equal(t, []string{"0"}, b.cached())
	})

	t.Run("a replay across a moved column", func(t *testing.T) {
		b := s.bench(t).start()
		require.NoError(t, b.stop())
		b.exec("INSERT INTO items VALUES (7, 'x')", "ALTER TABLE items ADD extra INT FIRST", "INSERT INTO items VALUES (100, 8, 'x')",
			"DELETE FROM items WHERE id = 7")
		b.start().read("1", "8", "100")
		b.exec("UPDATE items SET v = 'new' WHERE id = 8")
		b.settle()
		assert.Equal(t, []string{"1", "100"}, b.cached())
	})

	t.Run("two tables", func(t *testing.T) {
		b := s.bench(t)
		b.exec("CREATE TABLE notes (n INT PRIMARY KEY, item INT) ENGINE=MyISAM")
		b.launch(b.client, b.options("-table", b.name+".notes", "-key", "ITEM", "-cache", b.name+".a"))
		b.awaitLog("notes cause")
		b.read("1", "2")
		b.exec("INSERT INTO notes VALUES (1, 2), (3, NULL)")
		b.await("2 is gone", func() bool { return len(b.cached()) < 2 })
		assert.Equal(t, []string{"1"}, b.cached())
	})

	t.Run("a session with a minimal row image", func(t *testing.T) {
		b := s.bench(t).start()
		b.read("1", "2")
		b.exec("SET binlog_row_image = MINIMAL", "UPDATE items SET v = 'new' WHERE id = 1")
		b.settle()
		assert.Equal(t, []string{"2"}, b.cached(), "a primary key is always logged")

		b.exec("ALTER TABLE items DROP PRIMARY KEY, ADD serial SERIAL PRIMARY KEY")
		b.settle()
		b.read("2")
		b.exec("SET binlog_row_image = MINIMAL", "UPDATE items SET v = 'new' WHERE id = 2")
		b.settle()
		assert.Equal(t, []string{"new"}, b.read("2"))
		assert.Contains(t, b.log.String(), "binlog_row_image")
	})

	t.Run("rows without metadata", func(t *testing.T) {
		b := s.bench(t).start()
		require.NoError(t, b.stop()) // a running follower ends if it sees the setting
		b.read("1")
		b.exec("SET GLOBAL binlog_row_metadata = MINIMAL", "UPDATE items SET v = 'new'", "SET GLOBAL binlog_row_metadata = FULL")
		b.start()
		assert.Equal(t, []string{"new"}, b.read("1"))
		assert.Contains(t, b.log.String(), "binlog_row_metadata")
	})

	t.Run("compression", either(s, s.testMariaDBCompression, s.testMySQLCompression))

	t.Run("XA", func(t *testing.T) {
		b := s.bench(t).start()
		prepare := func(id string) {
			b.exec("XA START 'x'", "UPDATE items SET v = 'new' WHERE id = "+id, "XA END 'x'", "XA PREPARE 'x'")
			b.settle()
			require.Equal(t, []string{"old", "old"}, b.read(id, "3"))
		}
		prepare("1")
		b.exec("XA COMMIT 'x'")
		b.settle()
		assert.Equal(t, []string{"3"}, b.cached())

		prepare("2")
		require.NoError(t, b.stop())
		b.exec("XA COMMIT 'x'")
		assert.Equal(t, []string{"new"}, b.start().read("2"), "prepared before the follower started")
	})
}

func (s *servers) testMariaDBCompression(t *testing.T) {
	b := s.bench(t).start()
	b.read("1", "2")
	b.exec("SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10", "UPDATE items SET v = 'new' WHERE id = 1",
		"CREATE TABLE other (id INT, page TEXT COMPRESSED)", "INSERT INTO other VALUES (2, 'private')")
	b.settle()
	assert.Equal(t, []string{"2"}, b.cached())

	b.exec("ALTER TABLE items ADD page TEXT COMPRESSED FIRST", "SET GLOBAL log_bin_compress = OFF")
	b.settle()
	b.read("2")
	b.exec("UPDATE items SET v = 'new', page = 'private' WHERE id = 2")
	b.settle()
	assert.Equal(t, []string{"new"}, b.read("2"))
	assert.Contains(t, b.log.String(), "COMPRESSED")
	assert.NotContains(t, b.log.String(), "private")
}

func (s *servers) testMySQLCompression(t *testing.T) {
	b := s.bench(t, "CREATE TABLE items (page JSON, id INT PRIMARY KEY, v TEXT)",
		`INSERT INTO items SELECT JSON_OBJECT('a', 1, 'b', REPEAT('x', 1000)), n, 'old' FROM (VALUES ROW(1), ROW(2), ROW(3), ROW(4)) AS ids (n)`).start()
	b.read("1", "2", "3", "4")
	const compressed, partial = "SET binlog_transaction_compression = ON", "SET binlog_row_value_options = PARTIAL_JSON"
	update := func(id string) string {
		return "UPDATE items SET v = 'new', page = JSON_SET(page, '$.a', 2) WHERE id = " + id
	}
	b.exec(compressed, update("1"))
	b.exec(partial, update("2"))
	b.exec(compressed, partial, update("3"))
	b.settle()
	assert.Equal(t, []string{"4"}, b.cached(), b.log.String())
}

// testKeys checks that the log and the filter's rebuild both spell a key as a Loader does.
func (s *servers) testKeys(t *testing.T) {
	for column, key := range map[string]string{
		"BIGINT UNSIGNED":                     "18446744073709551615",
		"MEDIUMINT UNSIGNED":                  "16777215",
		"TINYINT":                             "-128",
		"INT(6) ZEROFILL":                     "42",
		"VARCHAR(300) CHARSET utf8mb4":        "pain *é🥐",
		"CHAR(12) CHARSET latin1":             "crème €",
		"VARBINARY(12)":                       "é",
		"VARCHAR(20) AS (CONCAT(made, ':7'))": "2024:7",
	} {
		t.Run(column, func(t *testing.T) {
			value := "'" + key + "'"
			if strings.Contains(column, " AS ") {
				value = "DEFAULT"
			}
			insert := "INSERT INTO items VALUES (2024, 'text', " + value + ", 'old')"
			b := s.bench(t, "CREATE TABLE items (made YEAR, note TEXT CHARSET utf16, id "+column+", v TEXT)", insert).start()
			b.awaitInFilter(key)
			require.Equal(t, []string{"old", absent}, b.read(key, "9"))
			b.exec("UPDATE items SET v = 'new'")
			b.settle()
			assert.Equal(t, []string{"9"}, b.cached())
		})
	}
}
