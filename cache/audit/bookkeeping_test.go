package audit

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRollsAndLogsAreNoEntries(t *testing.T) {
	for _, id := range []string{"cache:items:{0}:roll", "cache:items:{cache:items:}:log", "cache:items:{cache:items:7}:read", "lock:jobs:{7}:roll", "bloom:{skus}:{0}:roll"} {
		c := classify(id)
		assert.True(t, c.structure(), id)
		assert.False(t, c.entry(), id)
	}
	assert.True(t, classify("cache:items:%7B0}:roll").entry())
}
