package bakery_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

type testShop struct {
	handler http.Handler
	db      *backend.Database
	*bakery.Shop
}

func newShop(t *testing.T, client rueidis.Client, adjust ...func(*bakery.Config)) testShop {
	t.Helper()
	db, err := backend.OpenDatabase(t.Context(), backend.Address{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	require.NoError(t, db.Seed(t.Context()))
	cfg := bakery.Config{
		Name:     db.ShopName,
		Database: db.Database,
		Products: db.ProductTable(),
		Sale: bakery.SaleConfig{
			Name:         db.ShopName,
			Offers:       map[int64]bakery.Offer{500: {Units: 2, PerBuyer: 1}, 501: {Units: 9}},
			TriesAtOnce:  1000,
			RedisTimeout: 20 * time.Second,
		},
		Logger: slog.New(slog.DiscardHandler),
	}
	for _, change := range adjust {
		change(&cfg)
	}
	shop, err := bakery.New(t.Context(), client, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, shop.Close()) })
	require.NoError(t, shop.Open(t.Context()))
	require.Eventually(t, func() bool { return shop.Stats().Filter.Ready }, 30*time.Second, time.Millisecond)
	return testShop{shop.Handler(), db, shop}
}

// expect sends a request such as "GET /stats", and looks for text in the answer.
func (s testShop) expect(t *testing.T, request, body string, status int, text string) {
	t.Helper()
	method, target, _ := strings.Cut(request, " ")
	response := httptest.NewRecorder()
	s.handler.ServeHTTP(response, httptest.NewRequest(method, target, strings.NewReader(body)))
	assert.Equal(t, status, response.Code, "%s %.50s", request, body)
	assert.Contains(t, response.Body.String(), text, "%s %.50s", request, body)
}

func TestReadsFollowChanges(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	s.expect(t, "GET /products/1", "", 200, `{"id":1,"name":"Apple brioche no. 1","price_cents":160,"revision":1}`)
	s.expect(t, "GET /products?ids=2,99999,2", "", 200, `{"2":{"id":2,"name":"Cardamom bun no. 2","price_cents":170,"revision":1}}`)

	s.expect(t, "PUT /products/1/price", `{"price_cents": 450}`, 200, `"price_cents":450,"revision":2`)
	s.expect(t, "GET /products/1", "", 200, `"price_cents":450`)

	s.expect(t, "PATCH /prices", `{"1": 500, "2": 300}`, 200, `"price_cents":300`)
	s.expect(t, "GET /products/1/quote", "", 200, `"price_cents":500`)
	s.expect(t, "GET /products?ids=2", "", 200, `"price_cents":300`)
	s.expect(t, "GET /stats", "", 200, `"Loads":5,"LoadErrors"`)
}

func TestBadRequestsGetAReasonAndChangeNothing(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	for _, test := range []struct {
		request, body string
		status        int
		reason        string
	}{
		{"GET /products/bun", "", 400, `\"bun\" is not a positive`},
		{"GET /products/0", "", 400, "not a positive"},
		{"GET /products/99999999999999999999/quote", "", 400, "64-bit"},
		{"GET /products/99999", "", 404, "no such product"},
		{"GET /products/99999/quote", "", 404, "no such product"},
		{"GET /products", "", 400, "1 to 100 product IDs"},
		{"GET /products?ids=1,,2", "", 400, "not a positive"},
		{"GET /products?ids=1" + strings.Repeat(",1", 100), "", 400, "1 to 100 product IDs"},
		{"DELETE /products/1", "", 405, "Not Allowed"},
		{"PUT /products/x/price", `{"price_cents": 1}`, 400, "not a positive"},
		{"PUT /products/99999/price", `{"price_cents": 1}`, 404, "no such product"},
		{"PUT /products/1/price", "", 400, "must be JSON like"},
		{"PUT /products/1/price", `{"price": 1}`, 400, "unknown field"},
		{"PUT /products/1/price", `{"price_cents": 4.5}`, 400, "4.5"},
		{"PUT /products/1/price", `{"price_cents": 1} {}`, 400, "more than one value"},
		{"PUT /products/1/price", `{}`, 400, "must be 1 to"},
		{"PUT /products/1/price", `{"price_cents": -1}`, 400, "must be 1 to"},
		{"PUT /products/1/price", `{"price_cents": 100000001}`, 400, "must be 1 to"},
		{"PUT /products/1/price", `{"price_cents": 1}` + strings.Repeat(" ", 1<<20), 413, "over 16384 bytes"},
		{"PUT /products/1", `{"name": "a\u0000", "price_cents": 1}`, 400, "NUL"},
		{"PATCH /prices", `null`, 400, "1 to 100 prices"},
		{"PATCH /prices", `{"bun": 1}`, 400, "must be JSON like"},
		{"PATCH /prices", `{"1": 5, "2": 0}`, 400, "product 2 must be"},
		{"PATCH /prices", `{"1": 5, "99999": 5}`, 404, "no such product"},
	} {
		s.expect(t, test.request, test.body, test.status, test.reason)
	}
	s.expect(t, "GET /products/1/quote", "", 200, `"price_cents":160,"revision":1`)
}

func TestChangesAreAcceptedWithRedisDown(t *testing.T) {
	client, link := redistest.Start(t, redistest.Mini).Link(t)
	s := newShop(t, client)
	s.expect(t, "GET /products?ids=1,2", "", 200, `"price_cents":160`)

	link.Cut()
	defer link.Restore()
	s.expect(t, "PUT /products/1/price", `{"price_cents": 450}`, 202, `"price_cents":450`)
	s.expect(t, "PATCH /prices", `{"2": 300}`, 202, `"price_cents":300`)
	s.expect(t, "GET /products/1", "", 200, `"price_cents":450`)
	s.expect(t, "GET /products/2", "", 200, `"price_cents":300`)
}

func TestCachedProductsOutliveTheDatabase(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	s.expect(t, "GET /products/1", "", 200, `"id":1`)

	require.NoError(t, s.db.DB.Close())
	s.expect(t, "GET /products/1", "", 200, `"id":1`)
	s.expect(t, "GET /products/2", "", 500, `{"error":"internal error"}`)
}
