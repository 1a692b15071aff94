package transfer

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/record"
)

func TestTopUpsFollowTheRates(t *testing.T) {
	assert.Equal(t, []shift{{2, 0, 290}, {2, 1, 90}}, topUps([]int64{10, 10, 380}, []int64{30, 10, 0}))
	assert.Empty(t, topUps([]int64{1000, 5000}, []int64{30, 0}), "it has enough for a while")
	assert.Empty(t, topUps([]int64{10, 14}, []int64{30, 30}), "all are running out")
	assert.Empty(t, topUps([]int64{0, 100}, []int64{0, 0}), "nothing sells")
	assert.Len(t, topUps([]int64{0, record.MaxStocked}, []int64{record.MaxUnits, 0}), 1)
}

func TestOnlyFrequentSKUsAreHot(t *testing.T) {
	s := samples{first: service.NewSignal()}
	for range 100 * sampleEvery {
		s.add([]record.Line{{SKU: "a tv"}})
	}
	for i := range 20 * maxSampled {
		s.add([]record.Line{{SKU: fmt.Sprint(i)}})
	}
	assert.Len(t, s.counts, maxSampled)
	assert.Equal(t, []string{"a+tv"}, s.takeHot())
	assert.Empty(t, s.takeHot())
}
