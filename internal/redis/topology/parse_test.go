package topology

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestParseRow(t *testing.T) {
	srv := redistest.Start(t, redistest.Mini)
	for row, want := range map[string]string{
		"{5, 9, {'127.0.0.1', 7000, 'id'}, {'127.0.0.1', 7001}}": "127.0.0.1:7000",
		"{5, 9, {'::1', 7000}}":                                  "[::1]:7000",
		"{5, 9, {false, 7000}}":                                  ":7000",
		"{9, 5, {'::1', 7000}}":                                  "",
		"{-1, 5, {'::1', 7000}}":                                 "",
		"{5, 16384, {'::1', 7000}}":                              "",
		"{'five', 9, {'::1', 7000}}":                             "",
		"{5, 9, {'::1'}}":                                        "",
		"{5, 9, 'text'}":                                         "",
		"{5, 9}":                                                 "",
		"'text'":                                                 "",
	} {
		addr, slots, err := parseRow(srv.OnEach(t, "EVAL", "return "+row, "0")[0])
		if want == "" {
			assert.ErrorContains(t, err, "malformed", row)
			continue
		}
		require.NoError(t, err, row)
		assert.Equal(t, want, addr)
		assert.Equal(t, Range{5, 9}, slots)
	}
}
