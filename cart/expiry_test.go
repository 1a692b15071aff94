package cart_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/cart"
)

const day = 24 * time.Hour

func (s *shop) expiresIn(owner string, want time.Duration) {
	s.t.Helper()
	assert.InDelta(s.t, want.Seconds(), s.ttl(owner).Seconds(), patience.Seconds())
}

func TestReadsAndWritesRenewTheTTL(t *testing.T) {
	each(t, cart.Config{}, func(_ *testing.T, s *shop) {
		s.update("ada", cart.Add("bun", 1))
		s.expiresIn("ada", 7*day)
		s.redis("EXPIRE", "ada", "600")
		s.get("ada")
		s.expiresIn("ada", 7*day)
		s.redis("EXPIRE", "ada", "600")
		s.update("ada", cart.Add("bun", 1))
		s.expiresIn("ada", 7*day)

		s.another(func(c *cart.Config) { c.MaxAge = day }).update("ada", cart.Add("bun", 1))
		s.expiresIn("ada", day)
	})
}

func TestOnlyWritesPutOffMaxAge(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		s.redis("SET", "ada", bunCart(1, time.Now().Add(-29*day)), "EX", "600")
		s.holds("ada", "bun=2")
		s.expiresIn("ada", day)
		s.update("ada", cart.Add("bun", 1))
		s.expiresIn("ada", 7*day)

		s.redis("SET", "ada", bunCart(1, time.Now().Add(-31*day)), "EX", "600")
		assert.Zero(t, s.get("ada"))
		assert.Equal(t, "pie=1", brief(s.update("ada", cart.IfVersion(0), cart.Add("pie", 1)).Lines))
	})
}

func TestTheVersionRisesAcrossExpiry(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		old := s.another(func(c *cart.Config) { c.IdleTTL = 20 * time.Millisecond }).update("ada", cart.Add("bun", 1))
		eventually(t, func() bool { return s.text("ada") == "" })
		assert.Zero(t, s.get("ada"))
		assert.Greater(t, s.update("ada", cart.Add("bun", 1)).Version, old.Version)
	})
}

func TestTheVersionRisesWhenTheClockIsBehind(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		const ahead = 8_000_000_000_000_001
		s.redis("SET", "ada", bunCart(ahead, time.Now()))
		assert.EqualValues(t, ahead+1, s.update("ada", cart.IfVersion(ahead), cart.Add("bun", 1)).Version)
	})
}
