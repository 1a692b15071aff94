package input

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

func TestLinesAreSortedAndAddedUp(t *testing.T) {
	lines, err := Lines([]record.Line{{SKU: "tv", Units: 1}, {SKU: "lamp", Units: 2}, {SKU: "tv", Units: 3}})
	require.NoError(t, err)
	assert.Equal(t, []record.Line{{SKU: "lamp", Units: 2}, {SKU: "tv", Units: 4}}, lines)
}

func TestLimitsAreInclusive(t *testing.T) {
	assert.NoError(t, Name("the SKU", strings.Repeat("x", maxNameBytes)))
	assert.ErrorIs(t, Name("the SKU", strings.Repeat("x", maxNameBytes+1)), fault.ErrInvalid)
	assert.NoError(t, Batch(maxBatchSKUs))
	assert.ErrorIs(t, Batch(maxBatchSKUs+1), fault.ErrInvalid)

	_, err := Lines([]record.Line{{SKU: "tv", Units: record.MaxUnits - 1}, {SKU: "tv", Units: 1}})
	assert.NoError(t, err)
	_, err = Lines([]record.Line{{SKU: "tv", Units: record.MaxUnits}, {SKU: "tv", Units: 1}})
	assert.ErrorIs(t, err, fault.ErrInvalid)
}
