package bloom_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/internal/outpost"
)

func TestACacheFindsTheFilterInsideAWrapper(t *testing.T) {
	filter, err := bloom.New(nil, bloom.Config{Capacity: 1})
	require.NoError(t, err)
	defer filter.Close()
	type wrapper struct{ *bloom.Filter }

	for _, given := range []outpost.Adder{filter, wrapper{filter}} {
		opener := outpost.Behind(given)
		require.NotNil(t, opener)
		assert.Same(t, filter, opener.Home().Of)
	}
	assert.Nil(t, outpost.Behind(nil))
}
