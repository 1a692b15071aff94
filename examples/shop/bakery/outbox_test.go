package bakery_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const outboxRows = "SELECT COUNT(*) FROM shopcache_demo_outbox"

func TestTheOutboxKeepsItsRowsUntilRedisHasThem(t *testing.T) {
	client, link := redistest.Start(t, redistest.Single).Link(t)
	s := newShop(t, client)
	prices := map[int64]int64{}
	for id := range int64(501) { // more than one batch
		prices[id+1] = 100
	}
	_, err := s.db.ProductTable().SetPrices(t.Context(), prices)
	require.NoError(t, err)

	link.Cut()
	assert.ErrorIs(t, s.DrainOutbox(t.Context()), cache.ErrPending)
	assert.Equal(t, len(prices), s.count(t, outboxRows))

	link.Restore()
	require.Eventually(t, func() bool { return s.DrainOutbox(t.Context()) == nil }, 30*time.Second, 10*time.Millisecond)
	assert.Zero(t, s.count(t, outboxRows))
}

func TestAChangeAndItsOutboxRowCommitTogether(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	s.expect(t, "PATCH /prices", `{"1": 5, "99999": 5}`, 404, "no such product")
	assert.Zero(t, s.count(t, outboxRows))

	s.exec(t, "DROP TABLE shopcache_demo_outbox")
	s.expect(t, "PUT /products/1/price", `{"price_cents": 5}`, 500, "")
	s.expect(t, "GET /products/1/quote", "", 200, `"price_cents":160`)
}
