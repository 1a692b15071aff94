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
