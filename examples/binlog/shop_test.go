package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/mariadbtest"
	"github.com/shopcache/shopcache/internal/testkit/proctest"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// asFollower in the environment makes the test binary act as the program itself.
const asFollower = "BINLOG_TEST_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asFollower) != "" {
		main()
	}
	redistest.Main(m)
}

// shopFlags are the ones that the manual gives for the shop.
func shopFlags(t *testing.T) []string {
	page, err := os.ReadFile("../../docs/followers.md")
	require.NoError(t, err)
	flags := regexp.MustCompile(`(?s)-table shopcache_demo_products.*?-capacity \d+`).Find(page)
	return strings.Fields(strings.ReplaceAll(string(flags), `\`, ""))
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waited in vain until %s", what)
	}
}

// start runs a program until it has logged that it is ready, and returns a way to read its log.
func start(t *testing.T, cmd *exec.Cmd, ready string) (*proctest.Process, func() string) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer file.Close()
	cmd.Stdout, cmd.Stderr = file, file
	process := proctest.Start(t, cmd)
	logged := func() string {
		text, _ := os.ReadFile(file.Name())
		return string(text)
	}
	await(t, "the log has "+ready, func() bool { return strings.Contains(logged(), ready) })
	return process, logged
}

func TestTwoShopsFollowPlainSQL(t *testing.T) {
	mariadb := mariadbtest.Start(t, "--server-id=1", "--log-bin=bin", "--binlog-format=ROW", "--binlog-row-metadata=FULL")
	redis, db := redistest.Start(t, redistest.Single), mariadb.DB(t)
	program := filepath.Join(t.TempDir(), "shop")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../shop").CombinedOutput()
	require.NoError(t, err, "%s", output)

	addresses := []string{"-mysql", mariadb.DSN(), "-redis", redis.Addrs()[0]}
	var shops []string
	for range 2 {
		addr := proctest.FreeAddr(t)
		start(t, exec.Command(program, append(addresses, "-serve", addr)...), "Serving")
		shops = append(shops, "http://"+addr)
	}
	follower := func(ready string) (*proctest.Process, func() string) {
		cmd := exec.Command(os.Args[0], slices.Concat(addresses, shopFlags(t))...)
		cmd.Env = append(os.Environ(), asFollower+"=1")
		return start(t, cmd, ready)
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
	change := func(path, text, statement string) {
		require.Zero(t, showing(path, text))
		_, err := db.Exec(fmt.Sprintf(statement, "shopcache_demo_products", text))
		require.NoError(t, err)
	}
	arrives := func(path, text string) {
		await(t, "both shops show "+text, func() bool { return showing(path, text) == 2 })
	}

	process, _ := follower("cleared the caches")
	await(t, "the position is saved", func() bool { return len(redis.Keys(t, "binlog:")) == 2 }) // beside the lease
	for _, c := range [][3]string{
		{"/products/1", "770001", "UPDATE %s SET price_cents = %s WHERE id = 1"},
		{"/products/1/description", "With figs", "UPDATE %s SET description = '%s' WHERE id = 1"},
		{"/products/987654", "Fig roll", "INSERT INTO %s (id, name, price_cents) VALUES (987654, '%s', 250)"},
	} {
		change(c[0], c[1], c[2])
		arrives(c[0], c[1])
	}

	process.Kill()
	change("/products/2", "880000", "UPDATE %s SET price_cents = %s WHERE id = 2")
	require.Zero(t, showing("/products/2", "880000"), "with no follower, the old price stays")
	_, logged := follower("following")
	arrives("/products/2", "880000")
	assert.NotContains(t, logged(), "cleared", "it resumed")
}
