package address_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/address"
)

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string][]string{
		"db":                        {"db:6379"},
		" redis://:p@db:1/2 ":       {"db:1"},
		"a:1, [::1]:65535":          {"a:1", "[::1]:65535"},
		"rediss://a:1?addr=b:2":     {"a:1", "b:2"},
		"unix:///run/redis/my.sock": {"/run/redis/my.sock"},
	} {
		option, err := address.Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, option.InitAddress)
	}
}

func TestAPortOutOfRangeIsRefusedAndNotQuoted(t *testing.T) {
	for _, text := range []string{"db:654321", "user:654321", "a:1,b:654321", "a:1?addr=b:654321", "db:0"} {
		_, err := address.Parse(text)
		require.ErrorContains(t, err, "from 1 to 65535", text)
		assert.NotContains(t, err.Error(), "654321")
	}
}

func FuzzParseNeverQuotesItsInput(f *testing.F) {
	for _, seed := range []string{"db", "redis://u:p@a:1,b:2/3?master_set=m", "u:p/w@db", "://", "unix://"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := address.Parse(text + "hunter2"); err != nil {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	})
}
