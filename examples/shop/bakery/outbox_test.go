package bakery_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestAChangeAndItsOutboxRowCommitTogether(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	s.expect(t, "PATCH /prices", `{"1": 5, "99999": 5}`, 404, "no such product")
	assert.Zero(t, s.Stats().Outbox.Added)

	s.exec(t, "CREATE TRIGGER full BEFORE INSERT ON shopcache_outbox BEGIN SELECT RAISE(FAIL, 'it is full'); END")
	s.expect(t, "PUT /products/1/price", `{"price_cents": 5}`, 500, "")
	s.expect(t, "GET /products/1/quote", "", 200, `"price_cents":160`)
}
