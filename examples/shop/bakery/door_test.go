package bakery_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestAQueuedProductIsSoldOnlyThroughItsLine(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t), func(cfg *bakery.Config) {
		cfg.Sale.Offers[500] = bakery.Offer{Units: 2, Queued: true}
	})
	s.expect(t, "PUT /buyers/ann/orders/1", oneUnit, 403, `"code":"not_admitted"`)
	s.expect(t, "PUT /carts/ann/changes/1", `{"product":500,"add":1}`, 200, "")
	s.expect(t, "PUT /carts/ann/checkouts/1", "", 403, `"code":"not_admitted"`)

	require.Eventually(t, func() bool {
		response := httptest.NewRecorder()
		s.handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/buyers/ann/lines/500", nil))
		return response.Code == http.StatusOK
	}, 30*time.Second, 100*time.Millisecond)
	s.expect(t, "PUT /buyers/ann/orders/1", oneUnit, 200, `"state":"held"`)
	s.expect(t, "PUT /buyers/ann/orders/1", oneUnit, 200, `"replayed":true`)
	s.expect(t, "PUT /buyers/ann/orders/2", oneUnit, 403, `"code":"not_admitted"`)
}
