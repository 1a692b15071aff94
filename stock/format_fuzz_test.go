package stock

import (
	"encoding/binary"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"
)

// FuzzFormat gives each parser any text. It must be refused with an error, or be
// read as something that is written and read back unchanged.
func FuzzFormat(f *testing.F) {
	for _, seed := range []string{
		"v1 KOIOLG5KRZEVDD5G1 3 1 open 0 1798231800740443 13 0",
		"8 2 2 37 -24 1:2:3 4:5:6 1798231800621483 36 0 1798231800621483 2 open 4 1 2 50 0 30:5:0:0:0",
		"bun:3,%C3%A9+%7B:2", "-", "",
		"done H 1798231800675887 11262635400676 0 L+ bun:2,tart:1 -",
		"found D 1 0 2 L bun:3 bun:1", "declare C 1 0 2 - - -", "repeat ", "repeat S 1 2 3 + a:1 a:1",
		"short bun:0", "missing bun:0,tart:0", "rate bun 50 1798231800692 7",
		"closed bun 1 0", "limit bun 4 2", "excess bun 2", "backlog", "unknown", "conflict", "unreadable",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		formatRoundTrip(t, raw, parseShard)
		if raw != "" {
			formatRoundTrip(t, raw, parseShare)
		}
		require.Equal(t, raw, unescape(escape(raw)))
		require.NotRegexp(t, `[^\w.~%+-]`, escape(raw))
		if lines, ok := parseLines(raw); ok && lines != nil {
			again, _ := parseLines(formatLines(lines))
			require.Equal(t, lines, again)
		}
		formatCheckReply(t, raw)
	})
}

func formatRoundTrip[T interface{ String() string }](t *testing.T, raw string, parse func(string) (T, error)) {
	value, err := parse(raw)
	if err != nil {
		require.ErrorIs(t, err, ErrUnreadable)
		return
	}
	again, err := parse(value.String())
	require.NoError(t, err)
	require.Equal(t, value.String(), again.String())
}

// formatCheckReply checks what the callers of parseReply rely on.
func formatCheckReply(t *testing.T, raw string) {
	// rueidis makes a message only from its cache's layout: expiry, type, length, text.
	var message rueidis.RedisMessage
	head := binary.BigEndian.AppendUint64(append(make([]byte, 7), '$'), uint64(len(raw)))
	require.NoError(t, message.CacheUnmarshalView(append(head, raw...)))
	require.Equal(t, raw, text(message))

	r, err := parseReply(message)
	if err != nil {
		require.NotEmpty(t, err.Error())
		return
	}
	require.NotEqual(t, replyAccepted, r.word, "text must never pass for an acceptance")
	switch r.word {
	case replyDone, replyFound, replyDeclare:
		require.Contains(t, []State{Held, Sold, Cancelled, Expired}, r.receipt().State)
	case replyRate:
		require.ErrorIs(t, r.rateRefusal(), ErrRateLimit)
	}
	for _, lines := range [][]Line{r.lines, r.order.lines, r.order.returned} {
		for _, line := range lines {
			require.NotEmpty(t, line.SKU)
		}
	}
}
