package remote

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPatternEndsBeforeASpecialByte(t *testing.T) {
	for start, want := range map[string]string{
		"cache:items:":       "cache:items:*",
		"cache:items:a*b":    "cache:items:a*",
		"cache:items:[a]":    "cache:items:*",
		"cache:items:a\xffb": "cache:items:a*",
	} {
		assert.Equal(t, want, patternFor(start))
	}
}
