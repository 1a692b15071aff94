package invalidation

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/cache/internal/remote"
)

func TestRetryDoesNotSettleALaterInvalidation(t *testing.T) {
	p := newPending("c:")
	p.add(remote.Receipt{Failed: []string{"c:1", "c:2"}}, 1)
	p.addClear("c:a", newClear())
	sent := p.snapshot(1)
	p.add(remote.Receipt{Failed: []string{"c:1"}}, 1)
	p.addClear("c:a", newClear())

	p.settle(sent, sent.ids, remote.Receipt{})
	p.settleClear("c:a", sent.clears["c:a"])
	assert.True(t, p.covers("c:1", 1))
	assert.False(t, p.covers("c:2", 1))
	assert.True(t, p.covers("c:ab", 1))
}

func TestTooManyPendingPrefixesCoverEveryKey(t *testing.T) {
	p := newPending("c:")
	for i := range maxPendingPrefixes {
		p.addClear("c:"+strconv.Itoa(i), newClear())
	}
	assert.False(t, p.covers("c:other", 1))
	p.addClear("c:last", newClear())
	assert.True(t, p.covers("c:other", 1))
	assert.Len(t, p.clears, 1)
}

func TestWhatHasRunIsTrustedOnlyOnTheSameServer(t *testing.T) {
	p := newPending("c:")
	p.add(remote.Receipt{Failed: []string{"c:1"}, Unreplicated: []string{"c:1"}}, 1)
	assert.False(t, p.covers("c:1", 1))
	assert.Empty(t, p.snapshot(1).ids)
	assert.True(t, p.covers("c:1", 2))
	assert.Equal(t, []string{"c:1"}, p.snapshot(2).ids)

	p.add(remote.Receipt{Failed: []string{"c:1"}}, 1)
	assert.True(t, p.covers("c:1", 1), "a later invalidation has not run")
}
