package sqldb_test

import (
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
)

func TestMain(m *testing.M) {
	defer dbtest.Stop()
	m.Run()
}

var (
	things = sqldb.Table{
		Name:    "things",
		Columns: []sqldb.Column{sqldb.Name("id", 64), sqldb.Int("n"), sqldb.Blob("data")},
		Key:     []string{"id"},
		Indexes: []sqldb.Index{{Name: "by_n", Columns: []string{"n"}}},
		Checks:  []sqldb.Check{{Name: "things_positive", Condition: "n >= 0"}},
	}
	queue = sqldb.Table{Name: "queue", Columns: []sqldb.Column{sqldb.Int("id"), sqldb.Blob("data")}, Key: []string{"id"}}

	schema = sqldb.Schema{Name: "things", Tables: []sqldb.Table{things, queue}}
)

func open(t *testing.T, d dbtest.Database) sqldb.DB {
	t.Helper()
	db, err := sqldb.Open(t.Context(), d.Open(t), schema)
	require.NoError(t, err)
	require.Equal(t, d.Kind, db.Kind)
	return db
}

func thing(id string, n int, data string) [][]any { return [][]any{{id, n, []byte(data)}} }

func number(t *testing.T, db sqldb.DB, query string) (n int64) {
	t.Helper()
	found, err := db.Row(t.Context(), db.Pool, query, nil, &n)
	require.NoError(t, err)
	require.True(t, found, query)
	return n
}

func TestNamesAreComparedExactly(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		db := open(t, d)
		ids := []string{"ann", "Ann", "ann ", "ann\x00", "ann\x00b", "\xff", "\xfe", "007", "7", "7.0", "", "?", `\x61`, "a", "';--"}
		for i, id := range ids {
			require.NoError(t, db.Insert(t.Context(), db.Pool, things, [][]any{{id, i, []byte(nil)}}, ""), "%q", id)
		}
		for i, id := range ids {
			var got []string
			err := db.Each(t.Context(), db.Pool, "SELECT id, n FROM things WHERE id = ?", []any{id}, func(row *sql.Rows) error {
				var id, n string
				err := row.Scan(&id, &n)
				got = append(got, id, n)
				return err
			})
			require.NoError(t, err)
			assert.Equal(t, []string{id, fmt.Sprint(i)}, got)
		}
		assert.EqualValues(t, 1, number(t, db, "SELECT n FROM things WHERE id = 'Ann'"), "as a person would ask")
	})
}

func TestUpserts(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		db := open(t, d)
		higher := db.KeepHigher(things, "n")
		add := db.Upsert(things, "n = "+things.Stored("n")+" + "+db.Proposed("n"))
		for _, step := range []struct {
			n                  int
			data, clause, want string
		}{
			{5, "first", db.KeepExisting(things), "5 first"},
			{6, "second", db.KeepExisting(things), "5 first"},
			{4, "lower", higher, "5 first"},
			{5, "equal", higher, "5 equal"},
			{7, "higher", higher, "7 higher"},
			{3, "added", add, "10 higher"},
		} {
			require.NoError(t, db.Insert(t.Context(), db.Pool, things, thing("a", step.n, step.data), step.clause))
			var n, data string
			_, err := db.Row(t.Context(), db.Pool, "SELECT n, data FROM things"+db.ForUpdate(), nil, &n, &data)
			require.NoError(t, err)
			assert.Equal(t, step.want, n+" "+data)
		}
	})
}

func TestInsertTakesMoreRowsThanOneStatement(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		db := open(t, d)
		rows := make([][]any, 4500)
		for i := range rows {
			rows[i] = []any{i, []byte("x")}
		}
		require.NoError(t, db.Insert(t.Context(), db.Pool, queue, rows, ""))
		assert.EqualValues(t, len(rows), number(t, db, "SELECT COUNT(DISTINCT id) FROM queue"))
	})
}

func TestErrorsAreToldApart(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		db := open(t, d)
		causes := func(err error) [4]bool {
			err = fmt.Errorf("wrapped: %w", err)
			return [4]bool{sqldb.Duplicate(err), sqldb.Refused(err), sqldb.NoTable(err), sqldb.Conflict(err)}
		}
		require.NoError(t, db.Insert(t.Context(), db.Pool, things, thing("a", 1, ""), ""))
		assert.Equal(t, [4]bool{true, true, false, false}, causes(db.Insert(t.Context(), db.Pool, things, thing("a", 1, ""), "")))
		assert.Equal(t, [4]bool{false, true, false, false}, causes(db.Insert(t.Context(), db.Pool, things, thing("b", -1, ""), "")))
		_, err := db.Exec(t.Context(), db.Pool, "DELETE FROM absent")
		assert.Equal(t, [4]bool{false, false, true, false}, causes(err))
	})
}

func TestNowMillis(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		db := open(t, d)
		before := time.Now().Add(-2 * time.Millisecond)
		now := time.UnixMilli(number(t, db, "SELECT "+db.NowMillis()))
		assert.WithinRange(t, now, before, time.Now().Add(2*time.Millisecond))
	})
}
