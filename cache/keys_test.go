package cache_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

type (
	inputID    uint8
	inputSKU   string
	inputColor int
	inputPair  struct{ shop, item int }
)

var errInputColor = errors.New("no such color")

// MarshalText is ignored on a string type, as encoding/json ignores it for map keys.
func (inputSKU) MarshalText() ([]byte, error) { return []byte("ignored"), nil }

func (c inputColor) MarshalText() ([]byte, error) {
	if c != 1 {
		return nil, errInputColor
	}
	return []byte("red"), nil
}

func TestKeySpelling(t *testing.T) {
	srv, client := inputMini(t)
	addr := netip.MustParseAddr("::1")
	inputSpells(t, srv, client, "a b", nil, "a b")
	inputSpells(t, srv, client, inputSKU("rye"), nil, "rye")
	inputSpells(t, srv, client, int64(math.MinInt64), nil, "-9223372036854775808")
	inputSpells(t, srv, client, uint64(math.MaxUint64), nil, "18446744073709551615")
	inputSpells(t, srv, client, inputID(7), nil, "7")
	inputSpells(t, srv, client, addr, nil, "::1")
	inputSpells(t, srv, client, 255, func(n int) string { return strconv.FormatInt(int64(n), 16) }, "ff")
	inputSpells(t, srv, client, inputPair{1, 2}, func(p inputPair) string { return fmt.Sprint(p) }, "%7B1 2}")

	_, err := inputSpells(t, srv, client, inputColor(1), nil, "red").Get(t.Context(), 2)
	inputRefused(t, err, "MarshalText")
	assert.ErrorIs(t, err, errInputColor)
	_, err = inputSpells(t, srv, client, &addr, nil, "::1").Get(t.Context(), nil)
	inputRefused(t, err, "the key is nil")

	inputCannotSpell[inputPair](t, client, "cache_test.inputPair")
	inputCannotSpell[*int](t, client, "*int")
	inputCannotSpell[[16]byte](t, client, "[16]uint8")
	inputCannotSpell[bool](t, client, "bool")
	inputCannotSpell[any](t, client, "interface {}")
}

func inputSpells[K comparable](t *testing.T, srv *redistest.Server, client rueidis.Client, key K, spell func(K) string, want string) *cache.Loader[K, int] {
	t.Helper()
	name := redistest.Name(t)
	l := inputLoader(t, client, cache.Config[K, int]{Name: name, Key: spell, Load: inputConstant[K](1, nil)})
	inputGet(t, l, key)
	assert.Equal(t, []string{"cache:" + name + ":" + want}, entryKeys(t, srv, "cache:"+name))
	return l
}

func inputCannotSpell[K comparable](t *testing.T, client rueidis.Client, typeName string) {
	t.Helper()
	_, err := cache.New(client, cache.Config[K, int]{Name: "items", Load: inputConstant[K](1, nil)})
	inputRefused(t, err, "the key type "+typeName+" has no default spelling; set Key")
}

func TestOddKeysDoNotCollide(t *testing.T) {
	keys := []string{
		"", " ", "a", "a ", "a b", "a\n", "a\r\nb", "a\x00", "a:", ":a", "events",
		"{", "}", "{}", "{0}", "{a}", "{a}1", "%7Ba}", "%7ba}", "%", "%25", "%2525", "%s",
		"*", "?", "[a]", `\`, `\*`, `'"`, "\xff", "\xfe", "\ufffd", "é", "e\u0301",
	}
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		client, base := srv.Client(t), redistest.Name(t)
		open := func(name string) *cache.Loader[string, string] {
			return inputLoader(t, client, cache.Config[string, string]{
				Name: name, Codec: inputCodec{},
				Load: func(_ context.Context, key string) (string, error) { return name + "/" + key, nil },
			})
		}
		names := []string{base + ".a", base + ".a", base + ".ab", base + "-a"}
		var loaders []*cache.Loader[string, string]
		for _, name := range names {
			l := open(name)
			values, err := l.GetMany(t.Context(), keys)
			require.NoError(t, err)
			for _, key := range keys {
				assert.Equal(t, name+"/"+key, values[key])
			}
			loaders = append(loaders, l)
		}
		assert.Zero(t, loaders[1].Stats().Loads, "the second instance finds them all in Redis")
		stored := func(i int) []string { return entryKeys(t, srv, "cache:"+names[i]+":") }
		assert.Len(t, stored(0), len(keys))
		assert.NotContains(t, strings.Join(stored(0), ""), "{", "a hash tag would pick the slot")

		require.NoError(t, loaders[0].Invalidate(t.Context(), "*", "?", "[a]"))
		assert.Len(t, stored(0), len(keys)-3)
		require.NoError(t, loaders[0].Clear(t.Context()))
		_, err := loaders[0].GetMany(t.Context(), keys)
		require.NoError(t, err)
		assert.EqualValues(t, 2*len(keys), loaders[0].Stats().Loads)
		assert.Len(t, stored(2), len(keys))
		assert.Len(t, stored(3), len(keys))
	})
}
