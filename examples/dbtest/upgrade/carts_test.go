package upgrade_test

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/cart"
)

type addition struct{ Owner, Request, SKU string }

// tabs is how many additions reach Ada's cart at once.
const tabs = 8

// addTwice sends one request to two instances at once.
func (s *story) addTwice(a addition) {
	together(2, func(int) {
		if n := s.today.Load(); n != nil && rand.N(3) == 0 {
			_, err := n.carts.Update(context.Background(), a.Owner, cart.Once(a.Request), cart.Add(a.SKU, 1))
			assert.NoError(s.t, err)
			return
		}
		ask[none](s.pick(), "Carts.Add", a)
	})
}

// shop adds bagels to Ada's cart from many tabs, while a guest's cart with a cake is merged into it.
func (s *story) shop(n int) {
	guest := fmt.Sprint("guest-", n)
	s.addTwice(addition{Owner: guest, Request: "1", SKU: "cake"})
	together(tabs+2, func(i int) {
		if i < tabs {
			s.addTwice(addition{Owner: "ada", Request: fmt.Sprint(n, "-", i), SKU: "bagel"})
		} else {
			ask[none](s.pick(), "Carts.Merge", [2]string{guest, "ada"})
		}
	})
	s.visits = int64(n)
	for _, in := range s.all() {
		s.checkCart(ask[cart.Cart](in, "Carts.Get", "ada"))
		assert.Empty(s.t, ask[cart.Cart](in, "Carts.Get", guest).Lines)
	}
}

func (s *story) checkCart(ada cart.Cart) {
	units := map[string]int64{}
	for _, line := range ada.Lines {
		units[line.SKU] = line.Quantity
	}
	assert.Equal(s.t, map[string]int64{"bagel": tabs * s.visits, "cake": s.visits}, units)
}
