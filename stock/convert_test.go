package stock

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock/internal/fault"
)

func TestRefusalHasItsExportedTypeEvenInAHalfDoneCall(t *testing.T) {
	err := publicError(fault.HalfDone(&fault.Refusal{Reason: ErrUnknownSKU, SKU: "tv"}))
	assert.ErrorIs(t, err, ErrOutcomeUnknown)
	var refusal *RefusalError
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, RefusalError{Reason: ErrUnknownSKU, SKU: "tv"}, *refusal)
}
