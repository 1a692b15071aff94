package demo

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/shop/internal/report"
)

func TestATableThatDropsCartsBreaksPromises(t *testing.T) {
	redis := embeddedRedis(t)
	s := stageOn(t, redis, redis)
	_, err := s.Database.ExecContext(t.Context(), `CREATE TRIGGER forgetful BEFORE INSERT ON shopcache_carts
		WHEN NEW.owner = 'shopper-3' BEGIN SELECT RAISE(IGNORE); END`)
	require.NoError(t, err)
	section, err := fillCarts(t.Context(), s)
	require.NoError(t, err)
	var text strings.Builder
	require.ErrorIs(t, report.Print(&text, []report.Section{section}), report.ErrBroken)
	assert.Contains(t, text.String(), "kept    a resent change or login counts once")
	for _, claim := range []string{"carts wiped from Redis come back (1 of", "a changed price", "a bill has", "only what was bought"} {
		assert.Contains(t, text.String(), "BROKEN  "+claim)
	}
}
