package audit

import (
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTablesAreBounded(t *testing.T) {
	var a auditor
	note := func(id string, ttl int64) {
		k := &key{class: classify(id), id: id, ttl: ttl}
		a.noteExpiry(nil, k, a.prefixes.add(k), time.Second)
	}
	for i := range 5000 {
		note(strconv.Itoa(i)+":x", int64(i)*int64(i)*int64(i)*100)
	}
	assert.Len(t, a.prefixes.table, maxPrefixes+1)
	assert.Less(t, len(a.prefixes.table[prefixID{foreign, otherPrefixes}].timeline), 2000)

	note("stock:shop:meta", ttlNone)
	assert.Equal(t, []string{"stock:shop:"}, a.stakes().stock, "other programs' prefixes must not crowd out the library's")
}

func FuzzShown(f *testing.F) {
	for _, seed := range []string{"", "cache:a:1", "a b", "\x1b[0m\xff\u202e\ufffd", `"\`, strings.Repeat("é", 400), "stock:s:{1}:o:", "lock:l:{}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, id string) {
		c := classify(id)
		require.True(t, strings.HasPrefix(id, c.prefix))
		require.Equal(t, strings.HasPrefix(id, "cache:"), c.owner == ownerCache)

		text := shown(id)
		require.True(t, utf8.ValidString(text))
		require.False(t, strings.ContainsFunc(text, unicode.IsControl))
		require.Less(t, len(text), 5*maxShownBytes)
		if text != id && len(id) <= maxShownBytes {
			back, err := strconv.Unquote(text)
			require.NoError(t, err)
			require.Equal(t, id, back)
		}
	})
}
