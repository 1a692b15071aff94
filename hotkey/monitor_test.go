package hotkey

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseMonitorLine(t *testing.T) {
	for line, want := range map[string][]string{
		`+1.5 [3 127.0.0.1:1] "get" "a b"`:       {"get", "a b"},
		`+1.5 [3 [::1]:1] "get" ""`:              {"get", ""},
		`+1.5 [3 lua] "get" "\"] \"\\\xff\a\n"`:  {"get", "\"] \"\\\xff\a\n"},
		`+1.5 [3 unix:/run/r.sock] "get" "cut o`: {"get"},
		`+1.5 [3 lua] "ge`:                       nil,
		`+1.5 [x lua] "get"`:                     nil,
		`+OK`:                                    nil,
		``:                                       nil,
	} {
		database, words, ok := parseMonitorLine(line)
		assert.Equal(t, want, words, line)
		assert.Equal(t, want != nil, ok, line)
		assert.True(t, !ok || database == 3, line)
	}
}

// quoteAsRedis escapes a word as MONITOR does.
func quoteAsRedis(word string) string {
	var out strings.Builder
	for _, c := range []byte(word) {
		if i := strings.IndexByte("\\\"\n\r\t\a\b", c); i >= 0 {
			out.WriteString(`\` + `\"nrtab`[i:i+1])
		} else if c < ' ' || c > '~' {
			fmt.Fprintf(&out, `\x%02x`, c)
		} else {
			out.WriteByte(c)
		}
	}
	return `"` + out.String() + `"`
}

func FuzzParseMonitorLine(f *testing.F) {
	f.Add(`+1.5 [0 lua] "get" "a"`, "\xff\"] \\", uint(30))
	f.Add("", "é\r\n", uint(0))
	f.Fuzz(func(t *testing.T, a, b string, cut uint) {
		_, words, ok := parseMonitorLine(a)
		require.Equal(t, len(words) > 0, ok)

		line := "+1.5 [2 [::1]:1] " + quoteAsRedis(a) + " " + quoteAsRedis(b)
		database, words, _ := parseMonitorLine(line)
		require.Equal(t, 2, database)
		require.Equal(t, []string{a, b}, words)

		if _, words, ok = parseMonitorLine(line[:cut%uint(len(line))]); ok {
			require.Equal(t, []string{a}, words, "a cut line gives whole words only")
		}
	})
}

func TestDialFollowsTheOption(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	addr := server.Listener.Addr().String()
	option := rueidis.ClientOption{TLSConfig: server.Client().Transport.(*http.Transport).TLSClientConfig}
	conn, err := dial(t.Context(), option, addr)
	require.NoError(t, err)
	assert.IsType(t, &tls.Conn{}, conn)
	assert.NoError(t, conn.Close())

	option.DialFn = func(string, *net.Dialer, *tls.Config) (net.Conn, error) { return nil, errNoAnswer }
	_, err = dial(t.Context(), option, addr)
	assert.ErrorIs(t, err, errNoAnswer)
}
