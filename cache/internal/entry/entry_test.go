package entry

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Instances of different releases share one Redis, so the texts in this file must not change.

func TestFormatOfKeys(t *testing.T) {
	keys := NewKeyspace("items")
	for spelled, want := range map[string]string{
		"42":           "cache:items:42",
		"":             "cache:items:",
		"{a}:100%":     "cache:items:%7Ba}:100%25",
		"%7B":          "cache:items:%257B",
		"*?[a] \n\xff": "cache:items:*?[a] \n\xff",
	} {
		assert.Equal(t, want, keys.ID(spelled))
	}
	assert.Equal(t, "cache:items:events", keys.Channel())
}

func TestParseEntry(t *testing.T) {
	assert.Equal(t, Entry{
		Token: "A", Content: "value 1700 7 json -\na b\nc", Kind: "value", FreshUntil: 1700, Encoding: "7 json -", Body: "a b\nc",
	}, Parse("v1 A 1800 w value 1700 7 json -\na b\nc"))
	for _, miss := range []string{
		"", "v1", "v1 ", `{"id":1}`, "v1 A 0 - lease\n",
		"v2 - 0 - value 1700 0 json -\n1",
		"v1 - 0 - other 1700 0 json -\n1",
		"v1 - 0 - value 1700 0 json -",
		"v1 - 0 - value -1 0 json -\n1",
		"v1 - 0 - value 9223372036854775807 0 json -\n1",
	} {
		assert.Empty(t, Parse(miss).Kind, miss)
	}
}

func FuzzParseEntry(f *testing.F) {
	for _, seed := range []string{
		"v1 - 0 - value 1700000000000 0 json -\n{}", "v1 A 17 w absent 1 7 - -\n", "v1 A 0 - lease\n", "v1   ", "\xff",
	} {
		f.Add(seed, uint32(1700))
	}
	f.Fuzz(func(t *testing.T, raw string, until uint32) {
		e := Parse(raw)
		require.True(t, strings.HasSuffix(raw, e.Content))
		require.True(t, strings.HasPrefix(e.Content, e.Fingerprint()))
		if e.Kind == "" {
			require.Equal(t, Entry{Token: e.Token, Content: e.Content}, e)
		} else {
			require.Regexp(t, `^(value|absent) \d+[ \n]`, e.Content)
			require.True(t, strings.HasSuffix(e.Content, e.Encoding+"\n"+e.Body))
			require.True(t, e.FreshUntil >= 0 && e.FreshUntil < 1<<48)
		}

		// Any bytes, taken as a value, come back whole and leave the header alone.
		content := "value " + strconv.FormatUint(uint64(until), 10) + " 7 json -\n" + raw
		require.Equal(t, Entry{
			Token: "-", Content: content, Kind: "value", FreshUntil: int64(until), Encoding: "7 json -", Body: raw,
		}, Parse("v1 - 0 - "+content))
	})
}
