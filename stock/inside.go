package stock

import "github.com/shopcache/shopcache/stock/internal/inside"

func init() {
	inside.Of = func(store any) inside.Parts {
		s, _ := store.(*Store)
		return inside.Parts{Finder: s.finder, Orders: s.orders}
	}
}
