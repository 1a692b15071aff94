package demo

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/shopcache/shopcache/examples/shop/bakery"
)

// visitor uses a fleet's product routes and tells an audit what it saw. Its
// methods take the index of the instance to ask.
type visitor struct {
	fleet fleet
	audit *audit
}

func newVisitor(f fleet) visitor {
	return visitor{f, &audit{changes: map[int64][]change{}}}
}

// view opens a product page.
func (v visitor) view(ctx context.Context, instance int, id int64) (bakery.Product, error) {
	return v.readOne(ctx, read{instance: instance}, id, "")
}

// quote asks for the price to pay, which is a Strict read.
func (v visitor) quote(ctx context.Context, instance int, id int64) (bakery.Product, error) {
	return v.readOne(ctx, read{instance: instance, strict: true}, id, "/quote")
}

func (v visitor) readOne(ctx context.Context, r read, id int64, suffix string) (bakery.Product, error) {
	path := fmt.Sprintf("/products/%d%s", id, suffix)
	r.began = time.Now()
	product, _, err := call[bakery.Product](ctx, v.fleet[r.instance], http.MethodGet, path, "", http.StatusOK)
	if err != nil {
		return product, err
	}
	return product, v.saw(r, id, product)
}

func listingPath(ids []int64) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.FormatInt(id, 10)
	}
	return "/products?ids=" + strings.Join(texts, ",")
}

// list opens a page with several products.
func (v visitor) list(ctx context.Context, instance int, ids []int64) error {
	path := listingPath(ids)
	r := read{instance: instance, began: time.Now()}
	products, _, err := call[map[int64]bakery.Product](ctx, v.fleet[instance], http.MethodGet, path, "", http.StatusOK)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if err := v.saw(r, id, products[id]); err != nil {
			return err
		}
	}
	return nil
}

func (v visitor) saw(r read, id int64, product bakery.Product) error {
	if product.ID != id {
		return fmt.Errorf("asked for product %d and got product %d", id, product.ID)
	}
	v.audit.check(r, product)
	return nil
}

// viewUnknown follows a dead link.
func (v visitor) viewUnknown(ctx context.Context, instance int, id int64) error {
	_, _, err := call[struct{}](ctx, v.fleet[instance], http.MethodGet, fmt.Sprintf("/products/%d", id), "", http.StatusNotFound)
	return err
}

// priceRoute is one of the two ways to change a price.
type priceRoute int

const (
	byOnePrice priceRoute = iota
	byManyPrices
)

// setPrice changes a price. The change is not settled if Redis has yet to hear
// of it, and until then the library promises nothing of other instances.
func (v visitor) setPrice(ctx context.Context, instance int, route priceRoute, id, cents int64) (product bakery.Product, settled bool, err error) {
	var status int
	if route == byOnePrice {
		product, status, err = call[bakery.Product](ctx, v.fleet[instance], http.MethodPut,
			fmt.Sprintf("/products/%d/price", id), fmt.Sprintf(`{"price_cents":%d}`, cents), http.StatusOK, http.StatusAccepted)
	} else {
		var products map[int64]bakery.Product
		products, status, err = call[map[int64]bakery.Product](ctx, v.fleet[instance], http.MethodPatch,
			"/prices", fmt.Sprintf(`{"%d":%d}`, id, cents), http.StatusOK, http.StatusAccepted)
		product = products[id]
	}
	if err != nil {
		return product, false, err
	}
	if product.PriceCents != cents {
		return product, false, fmt.Errorf("set product %d to %d cents and got %d", id, cents, product.PriceCents)
	}
	settled = status == http.StatusOK
	v.audit.record(id, change{instance: instance, revision: product.Revision, finished: time.Now(), settled: settled})
	return product, settled, nil
}
