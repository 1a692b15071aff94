package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/stock"
)

// What examples/shop has.
const (
	shopProducts = 10_000 // with IDs from 1
	flashProduct = 500    // one for each buyer
	shopSale     = "shopcache-demo"
)

// A shopClient calls a shop's routes and checks the answers.
type shopClient struct {
	ctx  context.Context
	url  string // ends in a slash
	http *http.Client
}

type shopProduct struct {
	ID         int   `json:"id"`
	PriceCents int64 `json:"price_cents"`
}

type shopStats struct {
	Prices cache.Stats `json:"prices"`
	Filter bloom.Stats `json:"filter"`
	Stock  stock.Stats `json:"stock"`
}

func newShopClient(t *harness.Turn, url string) shopClient {
	transport := &http.Transport{MaxIdleConnsPerHost: pacedBuyers, DisableCompression: true}
	closeWithTurn(t, transport.CloseIdleConnections)
	return shopClient{t.Context(), url, &http.Client{Transport: transport}}
}

func call[T any](c shopClient, method, path, body string) (answer T, err error) {
	request, err := http.NewRequestWithContext(c.ctx, method, c.url+path, strings.NewReader(body))
	if err != nil {
		return answer, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return answer, err
	}
	if response.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("%s /%s: %s: %s", method, path, response.Status, text)
	}
	err = json.Unmarshal(text, &answer)
	return answer, err
}

func (c shopClient) stats() (shopStats, error) {
	return call[shopStats](c, http.MethodGet, "stats", "")
}

func (p shopProduct) check(id int, err error) error {
	if err == nil && (p.ID != id || p.PriceCents == 0) {
		err = fmt.Errorf("asked for product %d, got %+v", id, p)
	}
	return err
}

func (c shopClient) view(id int) error {
	p, err := call[shopProduct](c, http.MethodGet, fmt.Sprintf("products/%d", id), "")
	return p.check(id, err)
}

// A priceChanger is one of the two routes that change a price.
type priceChanger func(c shopClient, id, cents int) error

func (c shopClient) changeInBulk(id, cents int) error {
	changed, err := call[map[int]shopProduct](c, http.MethodPatch, "prices", fmt.Sprintf(`{"%d": %d}`, id, cents))
	return changed[id].check(id, err)
}

func (c shopClient) changeAndRefresh(id, cents int) error {
	p, err := call[shopProduct](c, http.MethodPut, fmt.Sprintf("products/%d/price", id), fmt.Sprintf(`{"price_cents": %d}`, cents))
	return p.check(id, err)
}

// reserve holds a unit for a new buyer.
func (c shopClient) reserve(buyer string) error {
	order, err := call[struct {
		State    stock.State `json:"state"`
		Replayed bool        `json:"replayed"`
	}](c, http.MethodPut, "buyers/"+buyer+"/orders/1", fmt.Sprintf(`{"product": %d, "units": 1}`, flashProduct))
	if err == nil && (order.State != stock.Held || order.Replayed) {
		err = fmt.Errorf("buyer %s got %+v", buyer, order)
	}
	return err
}
