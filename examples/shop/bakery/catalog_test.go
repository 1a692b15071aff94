package bakery_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const figRoll = `{"name": "Fig roll", "description": "Soft.", "price_cents": 250}`

func TestEachValueHasItsOwnTTL(t *testing.T) {
	server := redistest.Start(t, redistest.Mini)
	s := newShop(t, server.Client(t))
	s.expect(t, "GET /products/1", "", 200, `"price_cents":160`)
	s.expect(t, "GET /products/1/description", "", 200, `{"description":"Our brioche`)
	s.expect(t, "PUT /products/2/promotion", `{"price_cents": 99, "seconds": 100}`, 200, `"price_cents":99,"promotion_ends":"`)
	s.expect(t, "PUT /products/3/promotion", `{"price_cents": 99, "seconds": 100000}`, 200, `"price_cents":99`)
	s.expect(t, "GET /products?ids=2,3", "", 200, `"price_cents":99`)

	for key, seconds := range map[string][2]int64{
		"prices:1": {500, 660}, "prices:2": {60, 100}, "prices:3": {500, 600}, "descriptions:1": {40 * 3600, 51 * 3600},
	} {
		ttl, err := server.OnEach(t, "TTL", "cache:"+s.db.ShopName+"."+key)[0].AsInt64()
		require.NoError(t, err)
		assert.GreaterOrEqual(t, ttl, seconds[0], key)
		assert.LessOrEqual(t, ttl, seconds[1], key)
	}
}

func TestAPromotionEndsWithNoWrite(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Single).Client(t))
	ends := time.Now().Add(500 * time.Millisecond)
	_, err := s.Catalog.Promote(t.Context(), 1, 99, ends)
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		p, err := s.Catalog.Product(t.Context(), 1)
		return err == nil && p.PriceCents == 160
	}, 30*time.Second, 5*time.Millisecond)
	assert.GreaterOrEqual(t, time.Now().UnixMilli(), ends.UnixMilli(), "it ended early")
	s.expect(t, "GET /products/1/quote", "", 200, `"price_cents":160,"revision":2`)
}

func TestANewProductPassesTheFilter(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	s.expect(t, "GET /products/20000", "", 404, "")
	s.expect(t, "GET /products/20000/description", "", 404, "")
	require.EqualValues(t, 2, s.Stats().Filter.Refused)

	s.expect(t, "PUT /products/20000", figRoll, 200, `"revision":1`)
	s.expect(t, "GET /products/20000", "", 200, `"name":"Fig roll"`)
	s.expect(t, "GET /products/20000/description", "", 200, "Soft.")
	s.expect(t, "PUT /products/20000", `{"name": "Fig roll", "description": "Crisp.", "price_cents": 260}`, 200, `"revision":2`)
	s.expect(t, "GET /products/20000", "", 200, `"price_cents":260`)
	s.expect(t, "GET /products/20000/description", "", 200, "Crisp.")
}

func TestBadDetailsAndPromotionsChangeNothing(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	s.expect(t, "GET /products/x/description", "", 400, "not a positive")
	s.expect(t, "PUT /products/1", `{"price_cents": 1}`, 400, "name must have")
	s.expect(t, "PUT /products/1", `{"name": "a"}`, 400, "must be 1 to")
	s.expect(t, "PUT /products/1", `{"name": "a", "price_cents": 1, "description": "`+strings.Repeat("é", 2001)+`"}`, 400, "at most 2000")
	s.expect(t, "PUT /products/1/promotion", `{"price_cents": 1}`, 400, "seconds must be")
	s.expect(t, "PUT /products/1/promotion", `{"seconds": 1}`, 400, "must be 1 to")
	s.expect(t, "PUT /products/99999/promotion", `{"price_cents": 1, "seconds": 1}`, 404, "no such product")
	s.expect(t, "GET /products/1/quote", "", 200, `"price_cents":160,"revision":1`)
}

func TestTheCheckJobFindsEditsByHand(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	s.expect(t, "GET /products/1", "", 200, `"price_cents":160`)
	s.expect(t, "GET /products/1/description", "", 200, "Our brioche")
	s.exec(t, "UPDATE shopcache_demo_products SET price_cents = 400, description = 'New.' WHERE id = 1")

	require.NoError(t, s.RunJob(t.Context(), "check"))
	s.expect(t, "GET /products/1/quote", "", 200, `"price_cents":400`)
	s.expect(t, "GET /products/1/description", "", 200, "New.")
}
