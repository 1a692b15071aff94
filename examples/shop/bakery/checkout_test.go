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
	"github.com/shopcache/shopcache/stock"
)

func TestASecondTabCancelsTheFirstCheckout(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	s.expect(t, "PUT /carts/ann/changes/1", twoLoaves, 200, "")
	s.expect(t, "PUT /carts/ann/checkouts/a", "", 200, `"held"`)
	s.expect(t, "PUT /carts/ann/checkouts/b", "", 200, `"held"`)
	s.expect(t, "POST /carts/ann/checkouts/a/pay", "", 410, `"cancelled"`)
	s.expect(t, "POST /carts/ann/checkouts/b/pay", "", 200, `"sold"`)

	s.exec(t, "UPDATE shopcache_demo_checkouts SET id = CAST('old' AS BLOB) WHERE number = 1") // as if the stock had forgotten it
	s.expect(t, "PUT /carts/ann/checkouts/old", "", 410, `"cancelled"`)
	s.expectLevel(t, stock.Level{Available: 7, Sold: 2})
}

func TestTheNextCheckoutFinishesAPaymentThatWasCutShort(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	s.expect(t, "PUT /carts/ann/changes/1", twoLoaves, 200, "")
	s.expect(t, "PUT /carts/ann/checkouts/a", "", 200, `"held"`)
	require.NoError(t, s.Carts.SellOnly(t.Context(), "ann", "a"))
	s.expect(t, "PUT /carts/ann/changes/2", `{"product": 501, "add": 1}`, 200, `"quantity":3`)

	s.expect(t, "PUT /carts/ann/checkouts/b", "", 200, `{"state":"held","units":{"501":1}`)
	s.expect(t, "POST /carts/ann/checkouts/a/pay", "", 200, `{"state":"sold","units":{"501":2}`)
	s.expectLevel(t, stock.Level{Available: 6, Held: 1, Sold: 2})
}

func TestAPaymentAndItsSaleCommitTogether(t *testing.T) {
	const paid = "SELECT COALESCE(SUM(cents), 0) FROM shopcache_demo_payments"
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t))
	s.expect(t, "PUT /carts/ann/changes/1", twoLoaves, 200, "")
	s.expect(t, "PUT /carts/ann/checkouts/a", "", 200, `"held"`)

	// This constraint is checked only by the commit, after ConfirmTx.
	s.db.SetMaxOpenConns(1)
	s.exec(t, "PRAGMA foreign_keys = ON")
	s.exec(t, "CREATE TABLE doom (product BIGINT REFERENCES shopcache_demo_products DEFERRABLE INITIALLY DEFERRED)")
	s.exec(t, "CREATE TRIGGER doomed AFTER INSERT ON shopcache_demo_payments BEGIN INSERT INTO doom VALUES (-1); END")
	s.expect(t, "POST /carts/ann/checkouts/a/pay", "", 504, "outcome_unknown")
	s.exec(t, "DROP TRIGGER doomed")
	s.expect(t, "POST /carts/ann/checkouts/a/cancel", "", 200, `"cancelled"`)
	s.expect(t, "POST /carts/ann/checkouts/a/pay", "", 410, `"cancelled"`)
	assert.Zero(t, s.count(t, paid))
	s.expectLevel(t, stock.Level{Available: 9})

	s.expect(t, "PUT /carts/ann/checkouts/b", "", 200, `"held"`)
	s.expect(t, "POST /carts/ann/checkouts/b/pay", "", 200, `{"state":"sold","units":{"501":2},"lines"`)
	assert.Equal(t, 720, s.count(t, paid))
	s.expectLevel(t, stock.Level{Available: 7, Sold: 2})
}

func TestAnExpiredCheckoutMakesWay(t *testing.T) {
	s := newShop(t, redistest.Start(t, redistest.Mini).Client(t), func(cfg *bakery.Config) { cfg.Sale.HoldTTL = time.Second })
	s.expect(t, "PUT /carts/ann/changes/1", twoLoaves, 200, "")
	s.expect(t, "PUT /carts/ann/checkouts/a", "", 200, `"held"`)
	require.Eventually(t, func() bool {
		receipt, _ := s.Sale.Order(t.Context(), "ann", "cart-a")
		return receipt.State == stock.Expired
	}, 30*time.Second, 20*time.Millisecond)
	s.expect(t, "PUT /carts/ann/checkouts/b", "", 200, `"held"`)
}

// slowProducts runs meanwhile in the middle of the next read.
type slowProducts struct {
	bakery.ProductStore
	meanwhile atomic.Pointer[func()]
}

func (p *slowProducts) Find(ctx context.Context, ids []int64) (map[int64]bakery.Product, error) {
	if meanwhile := p.meanwhile.Swap(nil); meanwhile != nil {
		(*meanwhile)()
	}
	return p.ProductStore.Find(ctx, ids)
}

func TestACheckoutThatIsOvertakenBuysNothing(t *testing.T) {
	for slow, want := range map[string]struct {
		status int
		text   string
	}{"fast": {200, `"sold"`}, "other": {409, `"rival_checkout"`}} {
		t.Run(slow, func(t *testing.T) {
			var products slowProducts
			s := newShop(t, redistest.Start(t, redistest.Mini).Client(t), func(cfg *bakery.Config) {
				products.ProductStore, cfg.Products = cfg.Products, &products
			})
			// Only the slow request reads product 500, and no earlier one has cached it.
			s.expect(t, "PUT /carts/ann/changes/1", `{"product": 500, "add": 1, "price_cents": 350}`, 200, "")
			overtake := func() {
				s.expect(t, "PUT /carts/ann/changes/2", twoLoaves, 200, "")
				s.expect(t, "PUT /carts/ann/changes/3", `{"product": 500, "selected": false}`, 200, "")
				s.expect(t, "PUT /carts/ann/checkouts/fast", "", 200, `"held"`)
				s.expect(t, "POST /carts/ann/checkouts/fast/pay", "", 200, `"sold"`)
			}
			products.meanwhile.Store(&overtake)
			s.expect(t, "PUT /carts/ann/checkouts/"+slow, "", want.status, want.text)
			assert.Equal(t, 1, s.count(t, "SELECT COUNT(*) FROM shopcache_demo_checkouts"))
			s.expectLevel(t, stock.Level{Available: 7, Sold: 2})
		})
	}
}
