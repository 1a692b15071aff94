package shape

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
)

// A product is about 1 KB as JSON.
type product struct {
	ID                            int
	SKU, Name, Brand, Description string
	PriceCents                    int64
	Rating                        float64
	OnSale                        bool
	Tags, Images                  []string
	Variants                      []variant
}

type variant struct {
	SKU, Label string
	PriceCents int64
}

func newProduct() product {
	image := "https://img.example.com/SKU-00000001-0.jpg"
	v := variant{"SKU-00000001-0", "walnut", 450}
	return product{
		ID: 1, SKU: "SKU-00000001", Name: "stone baked rye crust", Brand: "slow proved",
		Description: strings.Repeat("honey ", 72), PriceCents: 450, Rating: 4.5,
		Tags:     strings.Fields("rye wheat spelt honey butter"),
		Images:   []string{image, image, image},
		Variants: []variant{v, v, v},
	}
}

// BenchmarkCopy sets a copy beside decoding, which is how a cache of bytes makes one.
func BenchmarkCopy(b *testing.B) {
	p := newProduct()
	data, _ := msgpack.Marshal(&p)
	decode := func(product) (decoded product) {
		_ = msgpack.Unmarshal(data, &decoded)
		return decoded
	}
	run := func(name string, copyOf func(product) product) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				copyOf(p)
			}
		})
	}
	run("Copier", Copier[product]())
	run("Keeper", Keeper[product]())
	run("msgpack.Unmarshal", decode)
}

// BenchmarkCheck sets the check beside the encoding that every fill pays for.
func BenchmarkCheck(b *testing.B) {
	p := newProduct()
	check := Checker[product]("json")
	b.Run("Checker", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if field, changed := check(p, nil); changed {
				b.Fatal(field)
			}
		}
	})
	b.Run("json.Marshal", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			_, _ = json.Marshal(&p)
		}
	})
}
