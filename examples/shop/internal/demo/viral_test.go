package demo

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The report's count of zero means something only if it can be another.
func TestReadersOfAQuietProductAreCountedAsWaiting(t *testing.T) {
	const ttl = 300 * time.Millisecond
	redis := embeddedRedis(t)
	s := stageOn(t, redis)
	s.priceTTL = ttl
	require.NoError(t, s.addInstance(t.Context(), redis))
	s.cached = s.cached[1:]

	f := &fans{stage: s, pause: 50 * time.Millisecond}
	seen, err := f.watchExpiries(t.Context(), 4*ttl)
	require.NoError(t, err)
	assert.Positive(t, seen.loads)
	assert.Positive(t, seen.waited)
}
