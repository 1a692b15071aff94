package cart_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
)

func TestALostCartIsRestoredWhole(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, _ *database) {
		request := []cart.Op{cart.Once("r"), cart.Add("bun", 2).WithVariant("v").WithAttributes("\xff")}
		want := s.update("a b", request...)
		s.flush()
		s.evict("a b")
		assert.Equal(t, want, s.get("a b"))
		s.expiresIn("a b", 7*day)
		s.evict("a b")
		assert.Equal(t, want, s.update("a b", request...))
		assert.EqualValues(t, 2, s.Stats().Restored)

		emptied := s.update("a b", cart.Clear())
		s.flush()
		s.evict("a b")
		assert.Equal(t, emptied, s.get("a b"))
	})
}

func TestARestoreKeepsTheCartsAge(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		db.put("old", 1, bunCart(1, time.Now().Add(-29*day)))
		s.holds("old", "bun=2")
		s.expiresIn("old", day)
		db.put("too old", 1, bunCart(1, time.Now().Add(-31*day)))
		assert.Zero(t, s.get("too old"))
	})
}

func TestAFailedRestoreIsNeverAnEmptyCart(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		s.update("other", cart.Add("pie", 1))
		db.put("ada", 1, bunCart(1, time.Now()))
		db.fail()
		for _, err := range s.useAll(t.Context(), "ada") {
			assert.ErrorIs(t, err, cart.ErrUnavailable)
			assert.ErrorIs(t, err, errDatabase)
		}
		assert.EqualValues(t, 4, s.Stats().LoadErrors)
		db.mend()
		s.holds("ada", "bun=2")

		db.put("bob", 1, "v2 cart")
		for _, err := range s.useAll(t.Context(), "bob") {
			assert.ErrorIs(t, err, cart.ErrUnreadable)
		}
		s.flush()
		assert.Equal(t, "v2 cart", db.row("bob").Data)
		s.holds("other", "pie=1")
	})
}

func TestNoCartIsRemembered(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		assert.Zero(t, s.get("ada"))
		s.expiresIn("ada", 10*time.Minute)
		assert.Zero(t, s.another().get("ada"))
		s.flush()
		s.update("ada", cart.IfVersion(0), cart.Add("bun", 1))
		assert.EqualValues(t, 1, db.loads.Load())
		assert.Zero(t, db.saves.Load())
	})
}

func TestASlowRestoreUndoesNothing(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		for _, owner := range []string{"changed", "evicted", "loading again"} {
			db.put(owner, 1, bunCart(1, time.Now()))
			finish := db.stall(t, func() error {
				_, err := s.Update(t.Context(), owner, cart.Add("pie", 1))
				return err
			})
			s.update(owner, cart.Add("bun", 1))
			if owner != "changed" {
				s.flush()
				s.evict(owner)
			}
			if owner == "loading again" {
				db.fail()
				_, err := s.Get(t.Context(), owner)
				require.ErrorIs(t, err, cart.ErrUnavailable)
				db.mend()
			}
			require.NoError(t, finish())
			s.holds(owner, "bun=3 pie=1")
		}
	})
}

func TestEndlessEvictionIsAnError(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		db.onLoad(func() error { s.evict("ada"); return nil })
		_, err := s.Get(t.Context(), "ada")
		assert.ErrorIs(t, err, cart.ErrUnavailable)
	})
}
