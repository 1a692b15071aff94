package shard

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock/internal/record"
)

// FuzzReply gives the parser of replies any text.
func FuzzReply(f *testing.F) {
	for _, seed := range []string{
		"",
		"found H 1798231800675887 11262635400676 0 L+ bun:2,tart:1 -",
		"found D 1 0 2 L bun:3 bun:1", "found C 1 0 2 - - -", "found S 1 2 3 + a:1 a:1 note=x",
		"short bun:0", "missing bun:0,tart:0", "rate bun 50 1798231800692:7:7",
		"closed bun 1 0", "limit bun 4 2", "backlog", "unreadable",
	} {
		f.Add(seed)
	}
	f.Fuzz(formatCheckReply)
}

// formatCheckReply checks what the callers of parseReply rely on.
func formatCheckReply(t *testing.T, raw string) {
	r, err := parseReply(raw, 1)
	if err != nil {
		require.NotEmpty(t, err.Error())
		return
	}
	require.Equal(t, raw == "", r.Word == ReplyAccepted, "text must never pass for an acceptance")
	switch r.Word {
	case ReplyFound:
		require.Contains(t, []record.State{record.Held, record.Sold, record.Cancelled, record.Expired}, r.Receipt().State)
	case ReplyRate:
		require.NotPanics(t, func() { r.Permits.Granted(1798231800692) })
	}
	for _, lines := range [][]record.Line{r.Lines, r.Order.Lines, r.Order.Returned} {
		for _, line := range lines {
			require.NotEmpty(t, line.SKU)
		}
	}
}
