package cart_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
)

const day = 24 * time.Hour

func (s *shop) expiresIn(owner string, want time.Duration) {
	s.t.Helper()
	left := s.ttl(owner)
	if s.cfg.Database == nil {
		assert.Negative(s.t, left, "a cart that exists nowhere else has no TTL")
		deadline, err := s.client.Do(s.t.Context(), s.client.B().Zscore().Key(s.deadlines(owner)).Member(owner).Build()).AsFloat64()
		assert.NoError(s.t, err)
		left = time.Until(time.UnixMicro(int64(deadline)))
	}
	assert.InDelta(s.t, want.Seconds(), left.Seconds(), patience.Seconds())
}

func (s *shop) deadlines(owner string) string {
	return strings.TrimSuffix(s.KeyOf(owner), "c:"+owner) + "deadlines"
}

func (s *shop) setDeadline(owner string, at time.Time) {
	add := s.client.B().Zadd().Key(s.deadlines(owner)).ScoreMember().ScoreMember(float64(at.UnixMicro()), owner)
	require.NoError(s.t, s.client.Do(s.t.Context(), add.Build()).Error())
}

func TestACartRunsOutAtItsDeadlineAndIsSwept(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		for _, owner := range []string{"idle", "read", "v1"} {
			s.redis("SET", owner, bunCart(1, time.Now().Add(-8*day)))
		}
		s.redis("EXPIRE", "v1", "86400")
		s.update("written", cart.Add("bun", 1))
		s.update("written", cart.Add("bun", 1))
		for _, owner := range []string{"idle", "written", "v1"} {
			s.setDeadline(owner, time.Now().Add(-day))
		}
		s.setDeadline("read", time.Now().Add(day))
		assert.Zero(t, s.get("idle"))

		require.NoError(t, s.Sweep(t.Context()))
		assert.Empty(t, s.text("idle"))
		s.expiresIn("written", 7*day)
		s.expiresIn("v1", day)
		for _, owner := range []string{"read", "written", "v1"} {
			s.holds(owner, "bun=2")
		}
	})
}

func TestReadsAndWritesRenewTheDeadline(t *testing.T) {
	each(t, cart.Config{}, func(_ *testing.T, s *shop) {
		s.update("ada", cart.Add("bun", 1))
		s.expiresIn("ada", 7*day)
		s.redis("EXPIRE", "ada", "600")
		s.get("ada")
		s.expiresIn("ada", 7*day)
		s.redis("EXPIRE", "ada", "600")
		s.update("ada", cart.Add("bun", 1))
		s.expiresIn("ada", 7*day)

		s.another(func(c *cart.Config) { c.MaxAge = day }).update("ada", cart.Add("pie", 1))
		s.expiresIn("ada", day)
	})
}

func TestOnlyWritesPutOffMaxAge(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		s.redis("SET", "ada", bunCart(1, time.Now().Add(-29*day)), "EX", "600")
		s.holds("ada", "bun=2")
		s.expiresIn("ada", day)
		s.update("ada", cart.Add("pie", 1))
		s.expiresIn("ada", 7*day)

		s.redis("SET", "ada", bunCart(1, time.Now().Add(-31*day)), "EX", "600")
		assert.Zero(t, s.get("ada"))
		assert.Equal(t, "pie=1", brief(s.update("ada", cart.IfVersion(0), cart.Add("pie", 1)).Lines))
	})
}

func TestTheVersionRisesAcrossExpiry(t *testing.T) {
	each(t, cart.Config{IdleTTL: 20 * time.Millisecond}, func(t *testing.T, s *shop) {
		old := s.update("ada", cart.Add("bun", 1))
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
