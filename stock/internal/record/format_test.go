package record

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock/internal/fault"
)

// FuzzFormat gives each parser any text. It must be refused with an error, or be
// read as something that is written and read back unchanged.
func FuzzFormat(f *testing.F) {
	for _, seed := range []string{
		"v1 KOIOLG5KRZEVDD5G1 3 1 open 0 1798231800740443 13 0",
		"8 2 2 37 -24 1:2:3 4:5:6 1798231800621483 36 0 1798231800621483 2 open 4 1 2 50 0 30:5:0:0:0",
		"bun:3,%C3%A9+%7B:2", "-", "",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		formatRoundTrip(t, raw, ParseShard)
		if raw != "" {
			formatRoundTrip(t, raw, ParseShare)
		}
		require.Equal(t, raw, Unescape(Escape(raw)))
		require.NotRegexp(t, `[^\w.~%+-]`, Escape(raw))
		if lines, ok := parseLines(raw); ok && lines != nil {
			again, _ := parseLines(FormatLines(lines))
			require.Equal(t, lines, again)
		}
	})
}

func formatRoundTrip[T interface{ String() string }](t *testing.T, raw string, parse func(string) (T, error)) {
	value, err := parse(raw)
	if err != nil {
		require.ErrorIs(t, err, fault.ErrUnreadable)
		return
	}
	again, err := parse(value.String())
	require.NoError(t, err)
	require.Equal(t, value.String(), again.String())
}
