package bakery

import (
	"context"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
)

const (
	maxProductsPerRequest = 100
	maxPriceCents         = 100_000_000
)

// Catalog is what the product routes need. CachedCatalog documents the methods.
type Catalog interface {
	Product(ctx context.Context, id int64) (Product, error)
	Products(ctx context.Context, ids []int64) (map[int64]Product, error)
	Quote(ctx context.Context, id int64) (Product, error)
	SetPrice(ctx context.Context, id, cents int64) (Product, error)
	SetPrices(ctx context.Context, cents map[int64]int64) (map[int64]Product, error)
}

// Shelf tells the product page how many units are left, as Sale does.
type Shelf interface {
	Available(ctx context.Context, product int64) (units int64, known bool)
}

// ProductPage is the answer to GET /products/{id}.
type ProductPage struct {
	Product
	Available *int64 `json:"available,omitempty"` // only in the flash sale
}

// PriceChange is the body of PUT /products/{id}/price.
type PriceChange struct {
	PriceCents int64 `json:"price_cents"`
}

// AddCatalogRoutes adds the routes that read products and change prices.
func AddCatalogRoutes(mux *http.ServeMux, catalog Catalog, shelf Shelf, logger *slog.Logger) {
	h := catalogHandlers{catalog, shelf}
	mux.Handle("GET /products/{id}", route(logger, h.product))
	mux.Handle("GET /products", route(logger, h.products))
	mux.Handle("GET /products/{id}/quote", route(logger, h.quote))
	mux.Handle("PUT /products/{id}/price", route(logger, h.setPrice))
	mux.Handle("PATCH /prices", route(logger, h.setPrices))
}

type catalogHandlers struct {
	catalog Catalog
	shelf   Shelf
}

func (h catalogHandlers) product(r *http.Request) (ProductPage, error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return ProductPage{}, err
	}
	product, err := h.catalog.Product(r.Context(), id)
	if err != nil {
		return ProductPage{}, err
	}
	page := ProductPage{Product: product}
	if units, known := h.shelf.Available(r.Context(), id); known {
		page.Available = &units
	}
	return page, nil
}

func (h catalogHandlers) products(r *http.Request) (map[int64]Product, error) {
	list := strings.Join(r.URL.Query()["ids"], ",")
	if list == "" || strings.Count(list, ",") >= maxProductsPerRequest {
		return nil, badRequest("ids must list 1 to %d product IDs, as in ?ids=1,2,3", maxProductsPerRequest)
	}
	var ids []int64
	for text := range strings.SplitSeq(list, ",") {
		id, err := parseID(text)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return h.catalog.Products(r.Context(), ids)
}

func (h catalogHandlers) quote(r *http.Request) (Product, error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return Product{}, err
	}
	return h.catalog.Quote(r.Context(), id)
}

func (h catalogHandlers) setPrice(r *http.Request) (Product, error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return Product{}, err
	}
	change, err := readJSON[PriceChange](r, `{"price_cents": 450}`)
	if err != nil {
		return Product{}, err
	}
	if err := checkPrice(id, change.PriceCents); err != nil {
		return Product{}, err
	}
	return h.catalog.SetPrice(r.Context(), id, change.PriceCents)
}

func (h catalogHandlers) setPrices(r *http.Request) (map[int64]Product, error) {
	prices, err := readJSON[map[int64]int64](r, `{"1": 450, "2": 300}`)
	if err != nil {
		return nil, err
	}
	if len(prices) == 0 || len(prices) > maxProductsPerRequest {
		return nil, badRequest("the body must hold 1 to %d prices", maxProductsPerRequest)
	}
	for id, cents := range prices {
		if err := checkPrice(id, cents); err != nil {
			return nil, err
		}
	}
	return h.catalog.SetPrices(r.Context(), prices)
}

func parseID(text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 1 {
		return 0, badRequest("product ID %.40q is not a positive 64-bit integer", text)
	}
	return id, nil
}

func checkPrice(id, cents int64) error {
	if cents < 1 || cents > maxPriceCents {
		return badRequest("the price of product %d must be 1 to %d cents", id, maxPriceCents)
	}
	return nil
}
