package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"net/http"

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

func (s *shop) selectProduct(ctx context.Context, sku string) (p product, err error) {
	log.Printf("SELECT product %q", sku)
	err = s.db.QueryRowContext(ctx, "SELECT name, cents FROM products WHERE sku = ?", sku).Scan(&p.Name, &p.Cents)
	if errors.Is(err, sql.ErrNoRows) {
		return p, cache.ErrNotFound
	}
	return p, err
}

func (s *shop) showProduct(r *http.Request) (product, error) {
	return s.products.Get(r.Context(), r.PathValue("sku"))
}

func (s *shop) save(ctx context.Context, sku string, p product) error {
	err := s.changes.Transact(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "REPLACE INTO products VALUES (?, ?, ?)", sku, p.Name, p.Cents)
		if err != nil {
			return err
		}
		return s.changes.Add(ctx, tx, s.products.Ref(sku))
	})
	if errors.Is(err, cache.ErrPending) {
		return nil // committed; Redis has not answered, and the outbox keeps trying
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
	if err := s.books.Store().Create(r.Context(), stock.Item{SKU: sku, Units: body.Units}); err != nil {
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
	p, err := s.selectProduct(r.Context(), sku)
	if err != nil {
		return product{}, err
	}
	p.Cents = body.Cents
	if err := p.check(); err != nil {
		return product{}, err
	}
	return p, s.save(r.Context(), sku, p)
}
