package demo

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/shop/internal/report"
)

func TestACountDuringASaleSellsJustTheShelf(t *testing.T) {
	redis := embeddedRedis(t)
	section, err := takeStock(t.Context(), stageOn(t, redis, redis))
	require.NoError(t, err)
	assert.Equal(t, []report.Promise{{Claim: "just what was counted is sold", Evidence: "40 of 40", Kept: true}}, section.Promises)
}
