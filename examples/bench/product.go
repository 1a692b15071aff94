package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/shopcache/shopcache/cache"
)

const (
	catalogSize = 10_000
	keyPrefix   = "product:"
)

// A product is the cached value: about 1 KB as JSON.
type product struct {
	ID          int
	SKU         string
	Name        string
	Brand       string
	Description string
	PriceCents  int64
	Rating      float64
	OnSale      bool
	Tags        []string
	Images      []string
	Variants    []variant
}

type variant struct {
	SKU        string
	Label      string
	PriceCents int64
}

const variantsPerProduct = 3

// catalog stays in memory for every side. Besides being the source, it gives all
// of them the same floor of live heap, and so a like pace of garbage collection.
var catalog = sync.OnceValue(func() []product {
	random := rand.New(rand.NewPCG(1, 2))
	vocabulary := strings.Fields("rye wheat spelt honey butter almond sesame walnut crust stone baked slow proved daily")
	words := func(n int) []string {
		picked := make([]string, n)
		for i := range picked {
			picked[i] = vocabulary[random.IntN(len(vocabulary))]
		}
		return picked
	}

	products := make([]product, catalogSize)
	for id := range products {
		p := product{
			SKU:         fmt.Sprintf("SKU-%08d", id),
			Name:        strings.Join(words(4), " "),
			Brand:       strings.Join(words(2), " "),
			Description: strings.Join(words(72), " "),
			PriceCents:  100 + random.Int64N(9900),
			Rating:      float64(random.IntN(50)) / 10,
			OnSale:      id%2 == 0,
			Tags:        words(5),
		}
		for i := range variantsPerProduct {
			sku := fmt.Sprintf("%s-%d", p.SKU, i)
			p.Images = append(p.Images, "https://img.example.com/"+sku+".jpg")
			p.Variants = append(p.Variants, variant{sku, words(1)[0], p.PriceCents + int64(i)})
		}
		products[id] = p
	}
	return products
})

// check passes on a read's error, or reports a product that is not the one asked
// for. It looks at the first field and the last, which is cheap enough to do on
// every local hit.
func (p *product) check(id int, err error) error {
	if err != nil {
		return fmt.Errorf("read product %d: %w", id, err)
	}
	if p.ID != id || len(p.Variants) != variantsPerProduct {
		return fmt.Errorf("asked for product %d, got product %d with %d variants", id, p.ID, len(p.Variants))
	}
	return nil
}

func productKey(id int) string { return keyPrefix + strconv.Itoa(id) }

// productKeys returns the keys of the products from 0 to count-1.
func productKeys(count int) []string {
	keys := make([]string, count)
	for id := range keys {
		keys[id] = productKey(id)
	}
	return keys
}

// A source is a database that answers at once. It has a product for every ID
// that is not negative.
type source struct {
	reads atomic.Int64 // keys asked for
}

func (s *source) load(_ context.Context, key string) (product, error) {
	s.reads.Add(1)
	id, err := strconv.Atoi(strings.TrimPrefix(key, keyPrefix))
	if err != nil {
		return product{}, err
	}
	if id < 0 {
		return product{}, cache.ErrNotFound
	}
	p := catalog()[id%catalogSize]
	p.ID = id
	return p, nil
}

func (s *source) loadMany(ctx context.Context, keys []string) (map[string]product, error) {
	products := make(map[string]product, len(keys))
	for _, key := range keys {
		p, err := s.load(ctx, key)
		if err != nil {
			return nil, err
		}
		products[key] = p
	}
	return products, nil
}
