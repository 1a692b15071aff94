package fetch

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/cache/internal/entry"
)

func TestBackgroundRefreshesAreOneAKeyAndBounded(t *testing.T) {
	r := refreshes{ids: map[string]bool{}}
	a, b, c := dueKey{Key: entry.Key{ID: "a"}}, dueKey{Key: entry.Key{ID: "b"}}, dueKey{Key: entry.Key{ID: "c"}}
	first := r.claim([]dueKey{a}, 2)
	assert.Equal(t, []dueKey{b}, r.claim([]dueKey{a, b}, 2))
	assert.Empty(t, r.claim([]dueKey{c}, 2))
	r.release(first)
	assert.Equal(t, []dueKey{a, c}, r.claim([]dueKey{a, c}, 2))
}
