package cache_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/internal/ref"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// tagged gives each row the tags "all" and "row <key>".
func tagged(c *config) {
	c.Tags = func(key int, _ string) []string { return []string{"all", "row " + strconv.Itoa(key)} }
}

func (f *fixture) changeTag(l *loader, value string) {
	f.Helper()
	f.db.set(1, value)
	require.NoError(f, l.InvalidateTags(f.Context(), "row 1"))
}

func TestInvalidateTagsReachesItsEntriesAndNoOthers(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(tagged), f.instance(tagged)
		f.db.set(2, "other")
		for _, l := range []*loader{a, b} {
			f.expect(l.Get, 1, "v1")
			f.expect(l.Get, 2, "other")
		}
		f.changeTag(a, "v2")
		f.expect(a.Get, 1, "v2")
		f.expect(b.Strict().Get, 1, "v2")
		f.awaitValue(b, 1, "v2")
		f.expect(b.Get, 2, "other")
		assert.Equal(f, 2, f.db.loads(1))
		assert.Equal(f, 1, f.db.loads(2))
	})
}

func TestRefNamesAKeyOrTagOrCarriesItsError(t *testing.T) {
	t.Parallel()
	client, disconnect := connect()
	defer disconnect()
	name := redistest.Name(t)
	l, err := cache.New(client, cache.Config[string, int]{Name: name, Load: func(context.Context, string) (int, error) { return 0, nil }})
	require.NoError(t, err)
	defer func() { require.NoError(t, l.Close()) }()

	assert.Equal(t, ref.New(name, ref.Key, "{a%"), ref.Ref(l.Ref("{a%")))
	assert.Equal(t, ref.New(name, ref.Tag, "{a%"), ref.Ref(l.TagRef("{a%")))
	long := strings.Repeat("x", 1025)
	for _, bad := range []cache.Ref{{}, l.Ref(long), l.TagRef(long)} {
		_, _, _, err := ref.Ref(bad).Parts()
		assert.ErrorIs(t, err, cache.ErrInvalid)
	}
	assert.ErrorIs(t, l.InvalidateTags(t.Context(), "fine", long), cache.ErrInvalid)
	assert.Zero(t, l.Stats().Invalidations)
}
