package cart_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
)

func TestCheckMendsWhatDiffers(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		s.addToAll([]string{"same", "older {row}", "other:text", "newer row"})
		s.flush()
		s.another(func(c *cart.Config) { *c = cart.Config{Name: c.Name} }).update("no row", cart.Add("bun", 1))
		db.put("older {row}", 1, bunCart(1, time.Now()))
		db.put("other:text", db.row("other:text").Version, "?")
		db.put("newer row", 8e15, bunCart(8e15, time.Now()))
		s.redis("SET", "damaged", "?")
		s.redis("HSET", "a hash", "bun", "1")
		s.get("nobody")
		s.update("unsaved", cart.Add("bun", 1))

		report, err := s.Check(t.Context())
		require.NoError(t, err)
		assert.Equal(t, cart.CheckReport{Checked: 5, Resaved: 3, Dropped: 1, Unreadable: 2}, report)
		for _, owner := range []string{"older {row}", "other:text", "no row"} {
			assert.Equal(t, s.text(owner), db.row(owner).Data)
		}
		s.holds("newer row", "bun=2")
		assert.Equal(t, "?", s.text("damaged"))

		db.fail()
		_, err = s.Check(t.Context())
		assert.ErrorIs(t, err, cart.ErrUnavailable)
	})
}

func TestCheckSparesACartThatChangesMeanwhile(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		s.redis("SET", "ada", bunCart(1, time.Now()))
		db.put("ada", 2, bunCart(2, time.Now()))
		finish := db.stall(t, func() error { _, err := s.Check(t.Context()); return err })
		s.update("ada", cart.Add("pie", 1))
		require.NoError(t, finish())
		s.holds("ada", "bun=2 pie=1")
	})
}
