package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestFindsAnOutboxThatCouldNeverWriteItsKey(t *testing.T) {
	dbtest.On(t, []sqldb.Kind{sqldb.PostgreSQL}, func(t *testing.T, database dbtest.Database) {
		srv := redistest.Start(t, redistest.Single)
		client := logIn(t, srv)
		report := func() string {
			return doctor(t.Context(), "-app-user", "shop", "-timeout", "30s", "-redis", srv.URL(), "-postgres", database.DSN).stdout
		}
		srv.OnEach(t, "ACL", "SETUSER", "shop", "resetkeys", "~cache:*", "~stock:*")
		invalidateOne(t, client, database.Open(t))
		assert.Empty(t, srv.Keys(t, "outbox:"))
		assert.Contains(t, report(), "SETUSER shop ~outbox:*")

		srv.OnEach(t, "FLUSHALL")
		srv.OnEach(t, "SET", "stock:sale:meta", "v")
		assert.NotContains(t, report(), "~outbox:*", "with no cache here, the outbox is for another Redis")
	})
}

func TestChecksAnOutboxUnderItsOwnName(t *testing.T) {
	dbtest.On(t, []sqldb.Kind{sqldb.PostgreSQL}, func(t *testing.T, database dbtest.Database) {
		srv := redistest.Start(t, redistest.Single)
		invalidateOne(t, logIn(t, srv), database.Open(t))
		database.Exec(t, "DELETE FROM shopcache_outbox",
			"INSERT INTO shopcache_outbox VALUES (1, 'shop', 0, 0, "+database.Kind.NowMillis()+", 0, 'rows', '', 0, 0, '', 0)")
		reportWith := func(rule string) string {
			srv.OnEach(t, "ACL", "SETUSER", "shop", "resetkeys", "~cache:*", rule)
			return doctor(t.Context(), "-app-user", "shop", "-timeout", "30s", "-redis", srv.URL(), "-postgres", database.DSN).stdout
		}
		assert.Contains(t, reportWith("~outbox:default:*"), "SETUSER shop ~outbox:*", "beside an outbox that has its key")

		srv.OnEach(t, "DEL", "outbox:default:home")
		assert.Contains(t, reportWith("~outbox:default:*"), "SETUSER shop ~outbox:*")
		assert.NotContains(t, reportWith("~outbox:shop:*"), "SETUSER")
	})
}
