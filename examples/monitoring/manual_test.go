package monitoring

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// listed matches an instrument in the manual, with any label, its values and a unit.
var listed = regexp.MustCompile("`(\\w+)(?:\\{(\\w+)=([\\w,]+)\\})?`(?: \\((\\w+)\\))?")

type series struct{ name, label string }

// documented returns the counters and gauges of a package's row in the manual, as Prometheus names them.
func documented(t *testing.T, pkg string) (all []series) {
	section := find(`(?s)\n## Metrics\n(.*?)\n## `, string(read(t, "../../docs/operations.md")))[0]
	row := find(`\n\| `+pkg+` \| (.*)`, section)
	require.Len(t, row, 1, pkg)
	for column, suffix := range []string{"_total", ""} {
		for _, m := range listed.FindAllStringSubmatch(strings.Split(row[0], " | ")[column], -1) {
			name := "shopcache_" + pkg + "_" + m[1] + map[string]string{"s": "_seconds", "bytes": "_bytes"}[m[4]] + suffix
			if m[2] == "" {
				all = append(all, series{name: name})
				continue
			}
			for value := range strings.SplitSeq(m[3], ",") {
				all = append(all, series{name, fmt.Sprintf(",%s=%q", m[2], value)})
			}
		}
	}
	return all
}

// standIn serves the manual's series of the parts that a plain run of the shop lacks, as healthy
// ones would. Each part's own tests hold the manual to its code. It returns its host:port.
func standIn(t *testing.T) string {
	all := slices.Concat(documented(t, "follow"), documented(t, "limiter"), documented(t, "room"))
	var scrapes atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		n := scrapes.Add(1)
		for _, s := range all {
			var value int64
			if s.name == "shopcache_follow_working" || strings.Contains(s.label, "waited") {
				value = n
			}
			_, _ = fmt.Fprintf(w, "%s{name=\"stand-in\"%s} %d\n", s.name, s.label, value)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
