package bakery

import (
	"log/slog"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	maxNameLength        = 100
	maxDescriptionLength = 2000
	maxPromotionSeconds  = 366 * 24 * 60 * 60
)

// Promotion is the body of PUT /products/{id}/promotion.
type Promotion struct {
	PriceCents int64 `json:"price_cents"`
	Seconds    int64 `json:"seconds"`
}

// addProductRoutes adds the routes for the listing, descriptions, promotions and new products.
func addProductRoutes(mux *http.ServeMux, catalog *CachedCatalog, logger *slog.Logger) {
	h := productHandlers{catalog}
	mux.Handle("GET /listing/{page}", route(logger, h.listing))
	mux.Handle("GET /products/{id}/description", route(logger, h.description))
	mux.Handle("PUT /products/{id}/promotion", route(logger, h.promote))
	mux.Handle("PUT /products/{id}", route(logger, h.put))
}

type productHandlers struct {
	catalog *CachedCatalog
}

func (h productHandlers) listing(r *http.Request) ([]Tile, error) {
	page, err := parseID(r.PathValue("page"))
	if err != nil || page > lastPage {
		return nil, badRequest("the page must be a number from 1 to %d", lastPage)
	}
	return h.catalog.Listing(r.Context(), page)
}

func (h productHandlers) description(r *http.Request) (Description, error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return Description{}, err
	}
	return h.catalog.Description(r.Context(), id)
}

func (h productHandlers) promote(r *http.Request) (Product, error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return Product{}, err
	}
	promotion, err := readJSON[Promotion](r, `{"price_cents": 99, "seconds": 60}`)
	if err != nil {
		return Product{}, err
	}
	if err := checkPrice(id, promotion.PriceCents); err != nil {
		return Product{}, err
	}
	if promotion.Seconds < 1 || promotion.Seconds > maxPromotionSeconds {
		return Product{}, badRequest("seconds must be 1 to %d", maxPromotionSeconds)
	}
	return h.catalog.Promote(r.Context(), id, promotion.PriceCents, time.Now().Add(time.Duration(promotion.Seconds)*time.Second))
}

func (h productHandlers) put(r *http.Request) (Product, error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return Product{}, err
	}
	details, err := readJSON[Details](r, `{"name": "Fig roll", "description": "Soft.", "price_cents": 250}`)
	if err != nil {
		return Product{}, err
	}
	if err := checkPrice(id, details.PriceCents); err != nil {
		return Product{}, err
	}
	if details.Name == "" || utf8.RuneCountInString(details.Name) > maxNameLength {
		return Product{}, badRequest("the name must have 1 to %d characters", maxNameLength)
	}
	if strings.ContainsRune(details.Name+details.Description, 0) { // PostgreSQL cannot store it
		return Product{}, badRequest("the name and the description must not hold a NUL character")
	}
	if utf8.RuneCountInString(details.Description) > maxDescriptionLength {
		return Product{}, badRequest("the description must have at most %d characters", maxDescriptionLength)
	}
	return h.catalog.Put(r.Context(), id, details)
}
