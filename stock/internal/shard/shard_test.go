package shard

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/redis/topology"
)

func TestFormatOfShardTags(t *testing.T) {
	assert.Equal(t, []string{"8209"}, topology.Spread(1))
	assert.Equal(t, []string{"21418", "8209", "16418"}, topology.Spread(3))
	assert.Equal(t, []string{"4944", "48576", "3330", "42733", "1296", "4779", "20959", "2821", "8459", "2481", "16248", "506"}, topology.Spread(12))
}
