package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"sync"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/stock"
)

type product struct {
	Name  string
	Cents int64
}

func (p product) check() error {
	if p.Name == "" || p.Cents < 1 || p.Cents > 1e9 {
		return fmt.Errorf("%w: a product needs a Name, and Cents from 1 to 10^9", shopcache.ErrInvalid)
	}
	return nil
}

var table sync.Map // stands in for your database

func selectProduct(_ context.Context, sku string) (product, error) {
	log.Printf("SELECT product %q", sku)
	row, found := table.Load(sku)
	if !found { // with database/sql: errors.Is(err, sql.ErrNoRows)
		return product{}, cache.ErrNotFound
	}
	return row.(product), nil
}

func (s *shop) showProduct(r *http.Request) (product, error) {
	return s.products.Get(r.Context(), r.PathValue("sku"))
}

func (s *shop) save(ctx context.Context, sku string, p product) error {
	table.Store(sku, p) // commit first
	err := s.products.Invalidate(ctx, sku)
	if errors.Is(err, cache.ErrPending) {
		return nil // Redis has not answered, and the Loader keeps trying
	}
	return err
}

func (s *shop) addProduct(r *http.Request) (product, error) {
	body, err := decode[struct {
		Name         string
		Cents, Units int64
	}](r)
	if err != nil {
		return product{}, err
	}
	p := product{Name: body.Name, Cents: body.Cents}
	if err := p.check(); err != nil {
		return product{}, err
	}
	sku := r.PathValue("sku")
	if err := s.stock.Create(r.Context(), stock.Item{SKU: sku, Units: body.Units}); err != nil {
		return product{}, err
	}
	return p, s.save(r.Context(), sku, p)
}

func (s *shop) setPrice(r *http.Request) (product, error) {
	body, err := decode[struct{ Cents int64 }](r)
	if err != nil {
		return product{}, err
	}
	sku := r.PathValue("sku")
	p, err := selectProduct(r.Context(), sku)
	if err != nil {
		return product{}, err
	}
	p.Cents = body.Cents
	if err := p.check(); err != nil {
		return product{}, err
	}
	return p, s.save(r.Context(), sku, p)
}
