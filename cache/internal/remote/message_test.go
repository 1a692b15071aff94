package remote

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUnknownMessageClears(t *testing.T) {
	for _, text := range []string{"", "drop", "drop A", "tag A cache:items:1", "DROP A cache:items:1"} {
		assert.Equal(t, Message{Verb: "clear"}, ParseMessage(text), text)
	}
}

func FuzzParseMessage(f *testing.F) {
	for _, seed := range []string{"drop A cache:items:a b", "wake - cache:items:\n", "clear A ", "drop", "", "\xff  "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m := ParseMessage(text)
		require.Contains(t, []string{"drop", "wake", "clear"}, m.Verb)
		if m != (Message{Verb: "clear"}) {
			require.Equal(t, text, m.String())
		}
		// Any bytes, taken as a key, come back whole.
		require.Equal(t, Message{"drop", "A", text}, ParseMessage("drop A "+text))
	})
}
