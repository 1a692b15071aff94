package redisflag_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/internal/redisflag"
)

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string][]string{
		"db":                        {"db:6379"},
		" redis://:p@db:1/2 ":       {"db:1"},
		"a:1, [::1]:65535":          {"a:1", "[::1]:65535"},
		"rediss://a:1?addr=b:2":     {"a:1", "b:2"},
		"unix:///run/redis/my.sock": {"/run/redis/my.sock"},
	} {
		option, err := redisflag.Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, option.InitAddress)
	}
}

func TestAPortOutOfRangeIsRefusedAndNotQuoted(t *testing.T) {
	for _, text := range []string{"db:654321", "user:654321", "a:1,b:654321", "a:1?addr=b:654321", "db:0"} {
		_, err := redisflag.Parse(text)
		require.ErrorContains(t, err, "from 1 to 65535", text)
		assert.NotContains(t, err.Error(), "654321")
	}
}
