package coding

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/report"
)

type textCodec struct{}

func (textCodec) Marshal(value any) ([]byte, string) { return fmt.Append(nil, value), "" }
func (textCodec) Unmarshal(body []byte) (any, error) { return string(body), nil }
func (textCodec) Same(cached, loaded any) bool       { return cached == loaded }

func TestRowsComeBackUpToTheSizeLimit(t *testing.T) {
	c := Coder{
		Lifetimes: Lifetimes{TTL: time.Minute, StaleIfError: time.Hour},
		Codec:     textCodec{}, Encoding: entry.Encoding(0, "text", "shape"), CompressAbove: 100, Report: report.New(nil, "items"),
	}
	for size, compression := range map[int]string{100: entry.None, 101: entry.S2} {
		c.MaxValueSize = size
		row := entry.Row{Found: true, Value: strings.Repeat("a", size)}
		fill, err := c.Encode(t.Context(), entry.Key{ID: "id"}, &row)
		require.NoError(t, err)
		assert.Equal(t, compression, fill.Compression)
		assert.Equal(t, time.Hour+time.Minute, fill.Kept)

		stored := c.Open("id", entry.Parse(fill.Text(1)))
		got, ok := c.Decode(t.Context(), "id", stored)
		assert.True(t, ok)
		assert.Equal(t, row, got)

		c.MaxValueSize--
		_, ok = c.Decode(t.Context(), "id", stored)
		assert.False(t, ok)
	}
}
