package monitoring

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// listed matches an instrument in the manual, with any label and unit.
var listed = regexp.MustCompile("`(\\w+)(?:\\{[\\w=,]+\\})?`(?: \\((\\w+)\\))?")

// documented returns the counters and gauges of a package's row in the manual, as Prometheus names them.
func documented(t *testing.T, pkg string) (all []string) {
	section := find(`(?s)\n## Metrics\n(.*?)\n## `, string(read(t, "../../docs/operations.md")))[0]
	row := find(`\n\| `+pkg+` \| (.*)`, section)
	require.Len(t, row, 1, pkg)
	for column, suffix := range []string{"_total", ""} {
		for _, m := range listed.FindAllStringSubmatch(strings.Split(row[0], " | ")[column], -1) {
			all = append(all, "shopcache_"+pkg+"_"+m[1]+map[string]string{"s": "_seconds", "bytes": "_bytes"}[m[2]]+suffix)
		}
	}
	return all
}

// standIn serves the manual's series of a follower, which the shop lacks, as a healthy one
// would. The followers' own tests hold the manual to their code. It returns its host:port.
func standIn(t *testing.T) string {
	all := documented(t, "follow")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for _, name := range all {
			value := 0
			if name == "shopcache_follow_working" {
				value = 1
			}
			_, _ = fmt.Fprintf(w, "%s{name=\"stand-in\"} %d\n", name, value)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
