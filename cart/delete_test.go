package cart_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
)

func (s *shop) deletedForGood(owner string, db *database) {
	s.t.Helper()
	assert.Empty(s.t, db.row(owner).Data)
	assert.Zero(s.t, s.get(owner))
	s.expiresIn(owner, 10*time.Minute)
	s.evict(owner)
	assert.Zero(s.t, s.get(owner))
}

func TestDeleteEmptiesBothPlaces(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		const ahead = 8e15 // of Redis's clock
		db.put("evicted", 1, bunCart(1, time.Now()))
		db.put("ahead", ahead, bunCart(ahead, time.Now()))
		s.get("ahead")
		db.put("damaged", 1, "?")
		s.redis("HSET", "damaged", "bun", "1")
		for _, owner := range []string{"evicted", "ahead", "damaged", "nobody"} {
			require.NoError(t, s.Delete(t.Context(), owner))
			s.deletedForGood(owner, db)
			saved := s.update(owner, cart.Add("pie", 1))
			s.flush()
			assert.Equal(t, saved.Version, db.row(owner).Version)
		}
	})
}

func TestASlowSaveOrRestoreBringsNoCartBack(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		s.update("saving", cart.Add("bun", 1))
		db.put("restoring", 1, bunCart(1, time.Now()))
		for owner, call := range map[string]func() error{
			"saving":    func() error { return s.Flush(t.Context()) },
			"restoring": func() error { _, err := s.Get(t.Context(), "restoring"); return err },
		} {
			finish := db.stall(t, call)
			require.NoError(t, s.Delete(t.Context(), owner))
			require.NoError(t, finish())
			s.deletedForGood(owner, db)
		}
	})
}

func TestDeleteWaitsForTheDatabase(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		db.put("ada", 1, bunCart(1, time.Now()))
		db.fail()
		assert.ErrorIs(t, s.Delete(t.Context(), "ada"), cart.ErrPending)
		assert.Zero(t, s.get("ada"))
		assert.Negative(t, s.ttl("ada"))
		db.mend()
		s.flush()
		s.deletedForGood("ada", db)
	})
}
