package invalidation

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRetryDoesNotSettleALaterInvalidation(t *testing.T) {
	p := newPending("c:")
	p.add([]string{"c:1", "c:2"})
	p.addClear("c:a", map[string]bool{})
	sent := p.snapshot()
	p.add([]string{"c:1"})
	p.addClear("c:a", map[string]bool{})

	p.settle(sent, nil)
	p.settleClear("c:a", sent.clears["c:a"])
	assert.True(t, p.covers("c:1"))
	assert.False(t, p.covers("c:2"))
	assert.True(t, p.covers("c:ab"))
}

func TestTooManyPendingPrefixesCoverEveryKey(t *testing.T) {
	p := newPending("c:")
	for i := range maxPendingPrefixes {
		p.addClear("c:"+strconv.Itoa(i), map[string]bool{})
	}
	assert.False(t, p.covers("c:other"))
	p.addClear("c:last", map[string]bool{})
	assert.True(t, p.covers("c:other"))
	assert.Len(t, p.clears, 1)
}
