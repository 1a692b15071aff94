package cart

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzParseCart checks that no text panics the parser, and that what it accepts is
// a sound cart, which reads the same when it is written again.
func FuzzParseCart(f *testing.F) {
	f.Add(noCart(7))
	f.Add("v1 cart 9 8 1 13 0 0\nbun: 2 1 5 -\n\n")
	f.Add("v1 cart 9 8 2 35 2 10\nbun: 2 1 5 -\na+b:%C3%BC 1 0 7 AP8K\n||\nAAAAAAAAAA")
	f.Add("v1 cart 9 8 1 99999999999999999999 0 0\n\n")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, ok := parseCart(text)
		if !ok {
			return
		}
		require.GreaterOrEqual(t, parsed.Version, int64(0))
		lines := ""
		for _, line := range parsed.Lines {
			require.NotEmpty(t, line.SKU)
			require.Positive(t, line.Quantity)
			lines += fmt.Sprintf("\n%s %d %d %d %s", formatName(line.SKU, line.Variant),
				line.Quantity, flag(line.Selected), line.UpdatedAt.UnixMilli(), formatAttributes(line.Attributes))
		}
		again, ok := parseCart(fmt.Sprintf("v1 cart %d 0 %d %d 0 0%s\n\n", parsed.Version, len(parsed.Lines), len(lines), lines))
		require.True(t, ok)
		require.Equal(t, parsed.Cart, again.Cart)
		_, ok = parseCart(text[:len(text)-1])
		require.False(t, ok, "a cart that was cut short")
	})
}
