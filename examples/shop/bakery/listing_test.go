package bakery_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestTheListingFollowsItsProducts(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	s.expect(t, "GET /listing/1", "", 200, `[{"id":1,"name":"Apple brioche no. 1","price_cents":160,"revision":1,"description":"Our brioche`)
	s.expect(t, "GET /listing/2", "", 200, `[{"id":21,`)
	s.expect(t, "GET /listing/1000", "", 200, `[]`)

	s.expect(t, "PUT /products/1/price", `{"price_cents": 4501}`, 200, "")
	s.expect(t, "GET /listing/1", "", 200, `"price_cents":4501`)
	s.expect(t, "PATCH /prices", `{"20": 4502}`, 200, "")
	s.expect(t, "GET /listing/1", "", 200, `"price_cents":4502`)
	s.expect(t, "PUT /products/20000", figRoll, 200, "")
	s.expect(t, "GET /listing/1000", "", 200, `"name":"Fig roll","price_cents":250,"revision":1,"description":"Soft."`)

	s.expect(t, "GET /listing/2", "", 200, `[{"id":21,`)
	assert.EqualValues(t, 6, s.Stats().Listing.Loads, "the page without a change stays cached")
	for _, page := range []string{"0", "1001", "first"} {
		s.expect(t, "GET /listing/"+page, "", 400, "from 1 to 1000")
	}
}

// slowStore takes so long to find prices that a stale page is served.
type slowStore struct {
	bakery.ProductStore
	slow atomic.Bool
}

func (s *slowStore) Find(ctx context.Context, ids []int64) (map[int64]bakery.Product, error) {
	if s.slow.Load() {
		time.Sleep(3 * bakery.ListingPatience)
	}
	return s.ProductStore.Find(ctx, ids)
}

func TestTheListingShowsNoPromotionThatHasEnded(t *testing.T) {
	store := new(slowStore)
	s := newShop(t, redistest.Start(t, redistest.Single).Client(t), func(c *bakery.Config) {
		store.ProductStore, c.Products = c.Products, store
	})
	ends := time.Now().Add(500 * time.Millisecond)
	_, err := s.Catalog.Promote(t.Context(), 1, 99, ends)
	require.NoError(t, err)
	s.expect(t, "GET /listing/1", "", 200, `"revision":2`)

	store.slow.Store(true)
	time.Sleep(time.Until(ends) + 50*time.Millisecond)
	s.expect(t, "GET /listing/1", "", 200, `"price_cents":160,"revision":2`)
}
