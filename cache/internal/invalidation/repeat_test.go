package invalidation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTooManyRepeatsBecomeOneClear(t *testing.T) {
	const batchKeys = 100_000
	q := repeats{delay: time.Hour, all: "cache:items:"}
	batch := make([]string, batchKeys)
	for range maxRepeats/batchKeys + 4 {
		q.add(repeat{ids: batch})
	}
	last := time.Now()
	q.add(repeat{ids: batch[:1]})

	assert.Equal(t, maxRepeats+1, q.size())
	require.Len(t, q.queue, maxRepeats/batchKeys+1)
	standIn := q.queue[len(q.queue)-1]
	assert.Equal(t, q.all, standIn.start)
	assert.GreaterOrEqual(t, standIn.due.Sub(last), q.delay, "it must not come early for the last key")
}
