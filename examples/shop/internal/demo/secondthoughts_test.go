package demo

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAHoldIsAmendedAndATartReturnedLate(t *testing.T) {
	section, err := haveSecondThoughts(t.Context(), nil)
	require.NoError(t, err)
	require.Len(t, section.Promises, 2)
	for _, promise := range section.Promises {
		assert.True(t, promise.Kept, "%+v", promise)
	}
}
