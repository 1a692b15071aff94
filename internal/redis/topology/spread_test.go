package topology_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/redis/topology"
)

func TestSpreadGivesEachEqualRangeOneTag(t *testing.T) {
	for _, n := range []int{1, 3, 12, 256} {
		tags := topology.Spread(n)
		assert.Len(t, tags, n)
		for i, tag := range tags {
			assert.Equal(t, i, int(topology.Slot(tag))*n/16384)
		}
	}
}

// Stored keys carry these tags.
func TestSpreadNeverChanges(t *testing.T) {
	assert.Equal(t, []string{"8209"}, topology.Spread(1))
	assert.Equal(t, []string{"48576", "1296", "2821", "16248"}, topology.Spread(4))
}
