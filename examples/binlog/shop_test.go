package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/mariadbtest"
	"github.com/shopcache/shopcache/internal/testkit/proctest"
)

// shopFlags are the ones that docs/binlog.md gives for the shop.
func shopFlags(t *testing.T) []string {
	flags := fromTheDocs(t, `(?s)-table shopcache_demo_products.*?-capacity \d+`)
	return strings.Fields(strings.ReplaceAll(flags, `\`, ""))
}

// testTwoShops runs real processes. It asserts that changes arrive, and logs how soon.
func (s *servers) testTwoShops(t *testing.T) {
	client := proctest.Find(t, "mariadb")
	program := filepath.Join(t.TempDir(), "shop")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../shop").CombinedOutput()
	require.NoError(t, err, "%s", output)

	b := s.bench(t)
	addresses := []string{"-mysql", s.mariadb.DSN(), "-redis", s.redis.Addrs()[0]}
	start := func(cmd *exec.Cmd, ready string) *proctest.Process {
		b.log.reset()
		cmd.Stdout, cmd.Stderr = &b.log, &b.log
		process := proctest.Start(t, cmd)
		b.awaitLog(ready)
		return process
	}
	var shops []string
	for range 2 {
		addr := proctest.FreeAddr(t)
		start(exec.Command(program, append(addresses, "-serve", addr)...), "Serving")
		shops = append(shops, "http://"+addr)
	}
	follower := func(ready string) *proctest.Process {
		cmd := exec.Command(os.Args[0], slices.Concat(addresses, shopFlags(t))...)
		cmd.Env = append(os.Environ(), asFollower+"=1")
		return start(cmd, ready)
	}

	host, port, err := net.SplitHostPort(s.mariadb.Addr())
	require.NoError(t, err)
	// typed returns when the client has ended.
	typed := func(format string, args ...any) time.Time {
		output, err := exec.CommandContext(t.Context(), client, "--no-defaults", "--protocol=tcp", "--host="+host, "--port="+port,
			"--user=shop", "--password="+mariadbtest.Password, "--execute="+fmt.Sprintf(format, args...), "shop").CombinedOutput()
		require.NoError(t, err, "%s", output)
		return time.Now()
	}
	web := &http.Client{Transport: &http.Transport{}}
	defer web.CloseIdleConnections()
	showing := func(path, text string) (n int) {
		for _, shop := range shops {
			response, err := web.Get(shop + path)
			require.NoError(t, err)
			body, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			n += min(strings.Count(string(body), text), 1)
		}
		return n
	}
	arrives := func(since time.Time, path, text string) time.Duration {
		b.await("both shops show "+text, func() bool { return showing(path, text) == 2 })
		return time.Since(since).Round(100 * time.Microsecond)
	}
	bookmark := newBookmark(b.client, b.parse(slices.Concat(addresses, shopFlags(t))).mappings)
	awaitSaved := func() {
		end := b.mark()
		b.await("the position is saved", func() bool {
			p, err := bookmark.load(t.Context())
			return err == nil && p.Offset >= end.Offset
		})
	}
	const setPrice = "UPDATE shopcache_demo_products SET price_cents = %d WHERE id = %d"

	process := follower("cleared the caches")
	awaitSaved() // or the next follower would clear
	require.Equal(t, 2, showing("/products/1", "price_cents"))
	var times []time.Duration
	for cents := 770_001; cents <= 770_011; cents++ {
		times = append(times, arrives(typed(setPrice, cents, 1), "/products/1", fmt.Sprint(cents)))
	}
	slices.Sort(times)
	t.Logf("from the client's exit to both shops, %d updates: median %v, worst %v", len(times), times[len(times)/2], times[len(times)-1])

	require.Zero(t, showing("/products/1/description", "With figs"))
	arrives(typed("UPDATE shopcache_demo_products SET description = 'With figs' WHERE id = 1"), "/products/1/description", "With figs")
	require.Zero(t, showing("/products/987654", "Fig roll"))
	arrives(typed("INSERT INTO shopcache_demo_products (id, name, price_cents) VALUES (987654, 'Fig roll', 250)"), "/products/987654", "Fig roll")

	require.Equal(t, 2, showing("/products/2", "price_cents"))
	process.Kill()
	typed(setPrice, 880_000, 2)
	require.Zero(t, showing("/products/2", "880000"), "with no follower, the old price stays")
	restarted := time.Now()
	follower("following")
	t.Logf("from the start of a follower after SIGKILL to both shops: %v", arrives(restarted, "/products/2", "880000"))

	awaitSaved()
	assert.NotContains(t, b.log.String(), "cleared", "it resumed")
}
