package bakery_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

const (
	twoLoaves = `{"product": 501, "add": 2}`
	emptyCart = `{"lines":[]}`
)

func (s testShop) count(t *testing.T, query string) (n int) {
	t.Helper()
	require.NoError(t, s.db.QueryRowContext(t.Context(), query).Scan(&n))
	return n
}

func (s testShop) exec(t *testing.T, statement string) {
	t.Helper()
	_, err := s.db.ExecContext(t.Context(), statement)
	require.NoError(t, err)
}

func (s testShop) expectLevel(t *testing.T, want stock.Level) {
	t.Helper()
	assert.EventuallyWithT(t, func(c *assert.CollectT) { // Redis hears of a commit a moment later
		level, err := s.Sale.Store().Level(t.Context(), "501")
		require.NoError(c, err)
		assert.Equal(c, want, level)
	}, 30*time.Second, 5*time.Millisecond)
}

func TestACheckoutBuysOnce(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	for range 2 {
		s.expect(t, "PUT /carts/guest/changes/1", twoLoaves, 200, `{"product":501,"quantity":2,"selected":true,"price_cents":360}`)
	}
	s.expect(t, "PUT /carts/ann/changes/1", `{"product": 501, "variant": "sliced", "add": 1}`, 200, `"sliced"`)
	s.expect(t, "PUT /carts/ann/changes/2", `{"product": 500, "add": 1, "selected": false}`, 200, `"selected":false`)
	s.expect(t, "POST /carts/ann/login", `{"guest": "guest"}`, 200, `"quantity":2`)
	s.expect(t, "GET /carts/guest", "", 200, emptyCart)
	s.expect(t, "PUT /carts/ann/checkouts/1", "", 200, `{"state":"held","units":{"501":3}`)

	// Neither another unit nor another price changes a checkout that holds its units.
	s.expect(t, "PUT /carts/ann/changes/3", `{"product": 501, "add": 1}`, 200, `"quantity":3`)
	s.expect(t, "PUT /products/501/price", `{"price_cents": 400}`, 200, "400")
	s.expect(t, "PUT /carts/ann/checkouts/1", "", 200, `"total_cents":1080`)

	// The payment fails at its last step, and is sent again.
	s.exec(t, "CREATE TRIGGER broken BEFORE UPDATE ON shopcache_demo_checkouts BEGIN SELECT RAISE(FAIL, 'broken'); END")
	s.expect(t, "POST /carts/ann/checkouts/1/pay", "", 500, "internal error")
	s.exec(t, "DROP TRIGGER broken")
	s.expect(t, "POST /carts/ann/checkouts/1/pay", "", 200, `{"state":"sold","units":{"501":3}`)
	const left = `{"lines":[{"product":500,"quantity":1,"selected":false,"price_cents":350},{"product":501,"quantity":1,`
	s.expect(t, "GET /carts/ann", "", 200, left)

	for i := range 64 { // the cart forgets the payment's Once
		s.expect(t, fmt.Sprint("PUT /carts/ann/changes/later-", i), `{"product": 501}`, 200, left)
	}
	s.expect(t, "PUT /carts/ann/checkouts/1", "", 200, `{"state":"sold","units":{"501":3},"replayed":true`)
	s.expect(t, "POST /carts/ann/checkouts/1/pay", "", 200, `{"state":"sold","units":{"501":3},"replayed":true`)
	s.expect(t, "GET /carts/ann", "", 200, left)
	s.expectLevel(t, stock.Level{Available: 6, Sold: 3})
}

func TestAPaidCheckoutOutlastsTheStocksMemory(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	s.expect(t, "PUT /carts/ann/changes/1", twoLoaves, 200, "")
	s.expect(t, "PUT /carts/ann/checkouts/1", "", 200, `"held"`)
	s.expect(t, "POST /carts/ann/checkouts/1/pay", "", 200, `"sold"`)
	s.exec(t, "UPDATE shopcache_demo_checkouts SET id = CAST('old' AS BLOB)") // a row whose order the stock does not know
	s.expect(t, "PUT /carts/ann/checkouts/old", "", 200, `"sold"`)
	s.expectLevel(t, stock.Level{Available: 7, Sold: 2})
}

func TestACheckoutSeesAPriceWhoseMessageWasMissed(t *testing.T) {
	server := redistest.Start(t, redistest.Mini)
	s := newShop(t, server.Client(t))
	require.Eventually(t, func() bool { return s.Stats().Prices.Subscribed }, 30*time.Second, time.Millisecond)
	s.expect(t, "PUT /carts/ann/changes/1", twoLoaves, 200, `"price_cents":360`)
	s.exec(t, "UPDATE shopcache_demo_products SET price_cents = 400 WHERE id = 501")
	for _, key := range server.Keys(t, "cache:") {
		if strings.Contains(key, "501") {
			server.OnEach(t, "DEL", key)
		}
	}
	s.expect(t, "PUT /carts/ann/checkouts/1", "", 409, `"code":"price_changed","prices":{"501":400}`)
	s.expectLevel(t, stock.Level{Available: 9})
	s.expect(t, "PUT /carts/ann/changes/2", `{"product": 501, "price_cents": 400}`, 200, `"quantity":2`)
	s.expect(t, "PUT /carts/ann/checkouts/1", "", 200, `"total_cents":800`)
}

func TestACheckoutThatFailsLeavesTheCart(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	s.expect(t, "PUT /carts/ann/changes/1", twoLoaves, 200, "")
	s.expect(t, "PUT /carts/ann/checkouts/1", "", 200, `"held"`)
	s.expect(t, "POST /carts/ann/checkouts/1/cancel", "", 200, `"cancelled"`)
	s.expect(t, "POST /carts/ann/checkouts/1/pay", "", 410, `"cancelled"`)

	s.expect(t, "PUT /carts/ann/changes/2", `{"product": 500, "add": 2}`, 200, "")
	s.expect(t, "PUT /carts/ann/checkouts/2", "", 403, `"buyer_limit"`)
	s.expect(t, "POST /carts/ann/checkouts/2/pay", "", 404, `"unknown_order"`)
	s.expect(t, "PUT /products/501/price", `{"price_cents": 400}`, 200, "400")
	s.expect(t, "PUT /carts/ann/checkouts/2", "", 409, `"price_changed"`)
	s.expect(t, "GET /carts/ann", "", 200, `{"product":501,"quantity":2,`)
	s.expectLevel(t, stock.Level{Available: 9})
}

func TestBadCartRequestsGetAReasonAndChangeNothing(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	long := strings.Repeat("a", 257)
	s.expect(t, "PUT /carts/ann/changes/1", "", 400, "must be JSON like")
	s.expect(t, "PUT /carts/ann/changes/1", `{"add": 1}`, 400, "product must be")
	s.expect(t, "PUT /carts/ann/changes/1", `{"product": 1, "add": 1}`, 404, `"not_offered"`)
	s.expect(t, "PUT /carts/ann/changes/1", `{"product": 501, "add": 100}`, 409, `"quantity_limit"`)
	s.expect(t, "PUT /carts/ann/changes/1", `{"product": 501, "add": 1, "price_cents": -1}`, 400, "must be 1 to")
	s.expect(t, "PUT /carts/ann/changes/"+long, twoLoaves, 400, "over 128 bytes")
	s.expect(t, "PUT /carts/"+long+"/checkouts/1", "", 400, "owner")
	s.expect(t, "PUT /carts/ann/checkouts/"+long, "", 400, "over 128 bytes")
	s.expect(t, "POST /carts/ann/login", `{}`, 400, "guest")
	s.expect(t, "PUT /carts/ann/checkouts/1", "", 409, `"nothing_selected"`)
	s.expect(t, "POST /carts/ann/checkouts/1/pay", "", 404, `"unknown_order"`)
	s.expect(t, "GET /carts/ann", "", 200, emptyCart)
}
