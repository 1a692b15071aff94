package mysql

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (s *servers) testStatements(t *testing.T) {
	t.Run("that clear", func(t *testing.T) {
		b := s.bench(t).start()
		file := filepath.Join(t.TempDir(), "rows")
		require.NoError(t, os.WriteFile(file, []byte("50\tnew\n"), 0o600))
		ownDialect := either(s, [][]string{
			{"TRUNCATE items NOWAIT"},
			{"/*!40000 TRUNCATE*/ /*M!100000 items*/"},
			{"TRUNCATE .items"},
			{"SET STATEMENT lock_wait_timeout = 5 FOR TRUNCATE items"},
			{"EXECUTE IMMEDIATE CONCAT('TRUNCATE it', 'ems')"},
			{"CREATE OR REPLACE TABLE items (id INT PRIMARY KEY, v TEXT)"},
		}, [][]string{
			{"/*!40000 TRUNCATE*/ /*!80000 items*/"},
			{"PREPARE wipe FROM 'TRUNCATE items'", "EXECUTE wipe"},
		})
		for _, session := range slices.Concat(ownDialect, [][]string{
			{"TRUNCATE items"},
			{"truncate\n\ttable`items`;"},
			{"USE shop", "TRUNCATE TABLE $db . `items`"},
			{"/* it's a job */ TRUNCATE -- don't\n # won't\n /**/items"},
			{"SET sql_mode = ANSI_QUOTES", `TRUNCATE "$db"."items"`},
			{"CREATE PROCEDURE wipe() TRUNCATE items", "CALL wipe()"},
			{"ALTER TABLE items MODIFY v VARCHAR(10)"},
			{"SET binlog_format = STATEMENT", "INSERT INTO items VALUES (1, 'private')"},
			{"SET binlog_format = MIXED", "DELETE i FROM items i WHERE id = 1"},
			{"SET binlog_format = STATEMENT", "LOAD DATA INFILE '" + file + "' INTO TABLE items"},
		}) {
			b.read("9")
			b.exec(session...)
			b.settle()
			assert.Empty(t, b.cached(), session)
		}
		b.awaitInFilter("50")
		assert.Contains(t, b.log.String(), "binlog_format")
		assert.NotContains(t, b.log.String(), "private")
	})

	t.Run("that do not", func(t *testing.T) {
		b := s.bench(t).start()
		b.read("1")
		b.exec("CREATE TABLE items_old LIKE items", "TRUNCATE items_old /* not items */", "CREATE TABLE IF NOT EXISTS shop.items (id INT)",
			"TRUNCATE shop.items", "ANALYZE TABLE items", "OPTIMIZE TABLE items", "CREATE INDEX byv ON items (v)",
			"CREATE VIEW shown AS SELECT * FROM items", "CREATE TABLE sold (id INT REFERENCES items (id)) COMMENT 'items'",
			"GRANT SELECT ON items TO shop@'127.0.0.1'", "CREATE TEMPORARY TABLE items (id INT)", "TRUNCATE items",
			"USE shop", "DROP TABLE items")
		b.settle()
		assert.Equal(t, []string{"1"}, b.cached(), b.log.String())
	})

	t.Run("a swap, a drop and a return", func(t *testing.T) {
		b := s.bench(t).start()
		b.read("1", "7")
		b.exec("CREATE TABLE fresh LIKE items", "INSERT INTO fresh VALUES (7, 'new')", "RENAME TABLE items TO past, fresh TO items")
		b.settle()
		assert.Equal(t, []string{absent, "new"}, b.read("1", "7"))
		b.awaitInFilter("7")

		b.exec("DROP TABLE items")
		b.settle()
		assert.Equal(t, []string{absent, absent}, b.read("1", "7"))

		b.exec("ALTER TABLE past RENAME TO items")
		b.settle()
		assert.Equal(t, []string{"old"}, b.read("1"))
		b.awaitInFilter("1")

		b.exec("DROP DATABASE $db")
		b.settle()
		assert.Equal(t, []string{absent}, b.read("1"))
	})

	t.Run("the key column is renamed", func(t *testing.T) {
		b := s.bench(t).start()
		b.read("1")
		b.exec("ALTER TABLE items RENAME COLUMN id TO sku")
		assert.ErrorContains(t, b.awaitEnd(), "has no column id")
		assert.Empty(t, b.cached())
	})
}

func changesTable(query, table string) bool {
	return slices.ContainsFunc(readings("shop", query), func(s statement) bool { return s.changes(name{"shop", table}) != "" })
}

func TestStatementsThatChangeATable(t *testing.T) {
	for query, want := range map[string]bool{
		`TRUNCATE ITEMS`: true,
		`ALTER TABLE log COMMENT 'C:\', RENAME items, COMMENT ''`:    true, // under NO_BACKSLASH_ESCAPES
		`ALTER TABLE log EXCHANGE PARTITION p WITH TABLE items`:      true,
		`DROP TABLES a, shop.items`:                                  true,
		`ANALYZE DELETE FROM items`:                                  true,
		`UPDATE a JOIN items ON a.n = 1--1 SET v = 1`:                true,
		`CREATE OR REPLACE DATABASE shop`:                            true,
		`SET STATEMENT lock_wait_timeout=5 FOR DROP DATABASE shop`:   true,
		`SET STATEMENT lock_wait_timeout=5 FOR OPTIMIZE TABLE items`: false,
		`DROP SCHEMA IF EXISTS shop`:                                 true,
		`CREATE DATABASE IF NOT EXISTS shop`:                         false,
		`DROP DATABASE items`:                                        false,
		`SAVEPOINT items`:                                            false,
		`TRUNCATE itemsé`:                                            false,
		`TRUNCATE items$1`:                                           false,
		"TRUNCATE `shop.items`":                                      false,
		"TRUNCATE log --\n-- items":                                  false,
		"TRUNCATE --\nitems":                                         true,
		"":                                                           false,
	} {
		assert.Equal(t, want, changesTable(query, "items"), query)
	}
}

func FuzzTruncateIsSeen(f *testing.F) {
	f.Add("items", "a comment")
	f.Add("a`b \\", `'"`+"`")
	f.Fuzz(func(t *testing.T, table, comment string) {
		changesTable(comment, table) // must not panic
		if table == "" || strings.Contains(comment, "*/") {
			t.Skip()
		}
		query := "/* " + comment + " */ TRUNCATE `" + strings.ReplaceAll(table, "`", "``") + "`"
		assert.True(t, changesTable(query, table), query)
	})
}
