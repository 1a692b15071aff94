package shard

import (
	"encoding/binary"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// FuzzReply gives the parser of replies any text.
func FuzzReply(f *testing.F) {
	for _, seed := range []string{
		"",
		"done H 1798231800675887 11262635400676 0 L+ bun:2,tart:1 -",
		"found D 1 0 2 L bun:3 bun:1", "declare C 1 0 2 - - -", "repeat ", "repeat S 1 2 3 + a:1 a:1",
		"short bun:0", "missing bun:0,tart:0", "rate bun 50 1798231800692 7",
		"closed bun 1 0", "limit bun 4 2", "excess bun 2", "backlog", "unknown", "conflict", "unreadable",
	} {
		f.Add(seed)
	}
	f.Fuzz(formatCheckReply)
}

// formatCheckReply checks what the callers of parseReply rely on.
func formatCheckReply(t *testing.T, raw string) {
	// rueidis makes a message only from its cache's layout: expiry, type, length, text.
	var message rueidis.RedisMessage
	head := binary.BigEndian.AppendUint64(append(make([]byte, 7), '$'), uint64(len(raw)))
	require.NoError(t, message.CacheUnmarshalView(append(head, raw...)))
	require.Equal(t, raw, Text(message))

	r, err := parseReply(message)
	if err != nil {
		require.NotEmpty(t, err.Error())
		return
	}
	require.NotEqual(t, ReplyAccepted, r.Word, "text must never pass for an acceptance")
	switch r.Word {
	case ReplyDone, ReplyFound, replyDeclare:
		require.Contains(t, []record.State{record.Held, record.Sold, record.Cancelled, record.Expired}, r.Receipt().State)
	case ReplyRate:
		require.ErrorIs(t, r.RateRefusal(), fault.ErrRateLimit)
	}
	for _, lines := range [][]record.Line{r.Lines, r.Order.Lines, r.Order.Returned} {
		for _, line := range lines {
			require.NotEmpty(t, line.SKU)
		}
	}
}
