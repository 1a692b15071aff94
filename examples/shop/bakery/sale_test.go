package bakery_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

const oneUnit = `{"product": 500, "units": 1}`

func TestTheLifeOfAnOrder(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	s.expect(t, "POST /products/500/checkout", "", 200, `{"order_id":"`)
	s.expect(t, "PUT /buyers/ann/orders/1", oneUnit, 200, `{"state":"held","units":{"500":1},"pay_by":"`)
	s.expect(t, "PUT /buyers/ann/orders/1", oneUnit, 200, `"replayed":true`)
	s.expect(t, "PUT /buyers/ann/orders/1", `{"product": 501, "units": 1}`, 409, `"code":"conflict"`)
	s.expect(t, "PUT /buyers/ann/orders/2", oneUnit, 403, `"code":"buyer_limit"`)
	s.expect(t, "POST /buyers/ann/orders/1/pay", "", 200, `{"state":"sold","units":{"500":1}}`)
	s.expect(t, "POST /buyers/ann/orders/1/cancel", "", 409, `"code":"paid"`)
	s.expect(t, "GET /buyers/ann/orders/1", "", 200, `"state":"sold"`)
	s.expect(t, "GET /buyers/bob/orders/1", "", 404, `"code":"unknown_order"`)

	s.expect(t, "PUT /buyers/bob/orders/1", oneUnit, 200, `"state":"held"`)
	s.expect(t, "POST /buyers/bob/orders/1/cancel", "", 200, `"state":"cancelled"`)
	s.expect(t, "POST /buyers/bob/orders/1/pay", "", 410, `"code":"cancelled"`)

	for range 2 {
		s.expect(t, "POST /products/500/settle", "", 200, `{"unsold":1,"sold_in_redis":1,"sold_in_database":1,"reconciled":true}`)
	}
	s.expect(t, "PUT /buyers/bob/orders/2", oneUnit, 403, `"code":"not_on_sale"`)
	s.expect(t, "GET /products/500", "", 200, `"available":1`)
}

func TestSoldOutStopsNewBuyersAndNoRetry(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	const all = `{"product": 501, "units": 9}`
	s.expect(t, "PUT /buyers/ann/orders/1", `{"product": 501, "units": 10}`, 409, `"code":"sold_out","left":9`)
	s.expect(t, "PUT /buyers/ann/orders/1", all, 200, `"state":"held"`)
	require.Eventually(t, func() bool {
		s.expect(t, "PUT /buyers/bob/orders/1", all, 409, `"code":"sold_out"`)
		response := httptest.NewRecorder()
		s.handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/products/501/checkout", nil))
		return response.Code == http.StatusConflict
	}, 30*time.Second, time.Millisecond)

	s.expect(t, "PUT /buyers/ann/orders/1", all, 200, `"replayed":true`)
	s.expect(t, "GET /products/501", "", 200, `"available":0`)
}

func TestBadOrdersGetAReasonAndTakeNothing(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	s.expect(t, "POST /products/bun/checkout", "", 400, "not a positive")
	s.expect(t, "POST /products/1/checkout", "", 404, `"code":"not_offered"`)
	s.expect(t, "PUT /buyers/ann/orders/1", `{"product": 1, "units": 1}`, 404, `"code":"not_offered"`)
	s.expect(t, "POST /products/bun/settle", "", 400, "not a positive")
	s.expect(t, "POST /products/1/settle", "", 404, `"code":"not_offered"`)
	s.expect(t, "PUT /buyers/ann/orders/1", "", 400, "must be JSON like")
	s.expect(t, "PUT /buyers/ann/orders/1", `{"units": 1}`, 400, "product must be")
	s.expect(t, "PUT /buyers/ann/orders/1", `{"product": 500, "units": -1}`, 400, "nits")
	s.expect(t, "PUT /buyers/"+strings.Repeat("a", 257)+"/orders/1", oneUnit, 400, "uyer")
	s.expect(t, "PUT /buyers/ann/orders/cart-1", oneUnit, 400, "kept for carts")
	s.expect(t, "POST /buyers/ann/orders/1/pay", "", 404, `"code":"unknown_order"`)

	level, err := s.Sale.Store().Level(t.Context(), "500")
	require.NoError(t, err)
	require.Equal(t, stock.Level{Available: 2}, level)
}

func TestTheAuditFindsADeadLetterAndReplaysIt(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	audit := func() (differences int) {
		require.NoError(t, s.RunJob(t.Context(), "replay"))
		require.NoError(t, s.RunJob(t.Context(), "reconcile"))
		return s.count(t, "SELECT COUNT(*) FROM shopcache_demo_differences")
	}
	_, err := s.db.ExecContext(t.Context(), "ALTER TABLE shopcache_demo_orders ADD COLUMN strict INT CHECK (state <> 'sold')")
	require.NoError(t, err)
	s.expect(t, "PUT /buyers/ann/orders/1", oneUnit, 200, `"state":"held"`)
	s.expect(t, "POST /buyers/ann/orders/1/pay", "", 200, `"state":"sold"`)
	require.Equal(t, 1, audit())
	require.EqualValues(t, 1, s.Sale.Store().Stats().Differences)
	s.expect(t, "POST /products/500/settle", "", 200, `"sold_in_redis":1,"sold_in_database":0,"reconciled":false`)

	_, err = s.db.ExecContext(t.Context(), "ALTER TABLE shopcache_demo_orders DROP COLUMN strict")
	require.NoError(t, err)
	require.Zero(t, audit())
	require.Equal(t, 1, s.count(t, "SELECT COUNT(*) FROM shopcache_fences"), "the findings are written with a token")
	require.Zero(t, s.Sale.Store().Stats().Differences)
	s.expect(t, "POST /products/500/settle", "", 200, `"sold_in_redis":1,"sold_in_database":1,"reconciled":true`)
}

func TestThePageOutlivesRedis(t *testing.T) {
	client, link := redistest.Start(t, redistest.Mini).Link(t)
	s := newShop(t, client)
	link.Cut()
	defer link.Restore()
	s.expect(t, "GET /products/500", "", 200, `"revision":1}`)
}
