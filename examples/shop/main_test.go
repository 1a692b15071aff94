package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/dbserver"
	"github.com/shopcache/shopcache/internal/testkit/mariadbtest"
	"github.com/shopcache/shopcache/internal/testkit/proctest"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// asShop in the environment makes the test binary act as the program itself.
const asShop = "SHOP_TEST_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asShop) != "" {
		main()
	}
	redistest.Main(m)
}

type outcome struct {
	status         int
	stdout, stderr string
}

func shop(t *testing.T, args ...string) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	// Progress and log lines come from different goroutines.
	reader, writer := io.Pipe()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(&stderr, reader)
	}()
	status := run(t.Context(), args, &stdout, writer)
	require.NoError(t, writer.Close())
	<-copied
	return outcome{status, stdout.String(), stderr.String()}
}

// requirePassed checks a whole run of the demo.
func requirePassed(t *testing.T, got outcome) {
	t.Helper()
	require.Equal(t, exitOK, got.status, "%s%s", got.stdout, got.stderr)
	assert.Contains(t, got.stdout, "Every promise was kept.")
	assert.NotContains(t, got.stdout, " in 0 reads", "a promise was not put to the test")
	assert.Regexp(t, `database queries +200 +1\n`, got.stdout)

	assert.Regexp(t, `IDs that reached the database +([7-9]\d\d|1,[01]\d\d)\n`, got.stdout)
	assert.Regexp(t, `loads in that time +[1-9]`, got.stdout)
	assert.Regexp(t, `a page with a changed price +- +[1-9]\d{3}\.`, got.stdout, "it did not wait for the database")
	assert.Regexp(t, `prices loaded +1,000\n`, got.stdout)

	assert.Regexp(t, `product 500 +500 +500 +500\n +product 501 +40 +40 +40\n`, got.stdout)
	assert.Regexp(t, `no Redis call +\d,\d{3} `, got.stdout)
	assert.Regexp(t, `holds left to expire +[1-9]`, got.stdout)
	assert.Regexp(t, `carts read back from the database +[1-9]`, got.stdout)
	assert.Regexp(t, `orders that reached the stock +4\d\d +\d\d\n`, got.stdout)
	assert.NotContains(t, got.stdout, " of 0 ", "a promise was not put to the test")

	queries := regexp.MustCompile(`queries for reads +(\d+) +(\d+)`).FindStringSubmatch(strings.ReplaceAll(got.stdout, ",", ""))
	require.NotNil(t, queries, got.stdout)
	without, _ := strconv.Atoi(queries[1])
	with, _ := strconv.Atoi(queries[2])
	assert.Positive(t, with)
	assert.Less(t, with, without/4)
}

func TestDefaultRun(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	got := shop(t)
	requirePassed(t, got)
	assert.NotRegexp(t, "[\r\x1b]", got.stdout+got.stderr, "terminal codes in a pipe")
	assert.Contains(t, got.stderr, "Stampede...\n")
	assertEmptyDir(t, temp)
}

func TestRealServersTwiceAmongOtherData(t *testing.T) {
	redis := redistest.Start(t, redistest.Single)
	redis.OnEach(t, "SET", "cache:products:1", "theirs")
	redis.OnEach(t, "SET", "stock:shopcache-demo:meta", "of -serve")
	redis.OnEach(t, "SET", "stock:shopcache-demo.rehearsal:meta", "of a run that was killed")
	// Redis refuses this user every key but the shop's own.
	redis.OnEach(t, "ACL", "SETUSER", "shop", "on", ">p@ss,word", "~cache:shopcache-demo*", "~stock:shopcache-demo*",
		"~cart:shopcache-demo*", "~lock:shopcache-demo*", "~bloom:{shopcache-demo*", "~hotkey:{shopcache-demo*",
		"~bloom:shopcache-demo*", "~hotkey:shopcache-demo*", "~gate:shopcache-demo*", "~outbox:shopcache-demo*", "&*", "+@all", "-flushall", "-flushdb")
	mariadb := mariadbtest.Start(t)
	db := mariadb.DB(t)
	_, err := db.Exec("CREATE TABLE products AS SELECT 7 AS id")
	require.NoError(t, err)

	for _, address := range []string{"redis://shop:p%40ss,word@" + redis.Addrs()[0], redis.Addrs()[0]} {
		got := shop(t, "-redis", address, "-mysql", mariadb.DSN())
		requirePassed(t, got)
		assert.NotContains(t, got.stdout+got.stderr, "ss,word")
		assert.NotContains(t, got.stdout+got.stderr, mariadbtest.Password)
		assert.Equal(t, []string{"cache:products:1", "stock:shopcache-demo:meta"}, redis.Keys(t, ""))
	}

	var theirs, ours int
	require.NoError(t, db.QueryRow(`SELECT (SELECT id FROM products), (SELECT COUNT(*) FROM shopcache_demo_products)`).Scan(&theirs, &ours))
	var tables string
	require.NoError(t, db.QueryRow(`SELECT GROUP_CONCAT(table_name) FROM information_schema.tables WHERE table_schema = 'shop'`).Scan(&tables))
	assert.Contains(t, tables, "shopcache_stock_events")
	for table := range strings.SplitSeq(tables, ",") {
		assert.Regexp(t, `^(products$|shopcache_)`, table)
		if !slices.Contains([]string{"products", "shopcache_demo_products", "shopcache_versions"}, table) {
			assert.Zero(t, count(t, db, "SELECT COUNT(*) FROM "+table), table)
		}
	}
	assert.Equal(t, 7, theirs)
	assert.Equal(t, 10_000, ours)

	got := shop(t, "-mysql", strings.Replace(mariadb.DSN(), mariadbtest.Password, secret, 1))
	assertRefused(t, got, exitFailed, mariadb.Addr()+": Error 1045")
}

func TestClusterAndPostgreSQL(t *testing.T) {
	cluster := redistest.Start(t, redistest.Cluster)
	postgres, err := dbserver.PostgreSQL(t.Context(), "--fsync=off")
	proctest.Require(t, err)
	t.Cleanup(postgres.Close)
	requirePassed(t, shop(t, "-redis", strings.Join(cluster.Addrs(), ","), "-postgres", postgres.DSN(dbserver.User, dbserver.Database)))
	assert.Empty(t, cluster.Keys(t, ""))

	got := shop(t, "-postgres", postgres.DSN("shop;"+secret, dbserver.Database))
	assertRefused(t, got, exitFailed, "refuses this user or password")
}

func TestSentinel(t *testing.T) {
	primary := redistest.Start(t, redistest.Single).Addrs()[0]
	addr := proctest.FreeAddr(t)
	host, port, err := net.SplitHostPort(addr)
	require.NoError(t, err)
	config := filepath.Join(t.TempDir(), "sentinel.conf")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "bind %s\nport %s\nrequirepass %s\nsentinel monitor bakery %s 1\n",
		host, port, secret, strings.Replace(primary, ":", " ", 1)), 0o600))
	proctest.Start(t, exec.Command(proctest.Find(t, "redis-server"), config, "--sentinel"))
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	}, 30*time.Second, 20*time.Millisecond)

	requirePassed(t, shop(t, "-redis", addr+"?master_set=bakery&sentinel_password="+secret))
	assertRefused(t, shop(t, "-redis", ":"+secret+"@"+addr), exitFailed, "add ?master_set=NAME")
}

func TestCtrlCEndsTheDemo(t *testing.T) {
	redis := redistest.Start(t, redistest.Single)
	child := startShop(t, "-redis", redis.URL())
	child.awaitLine(t, "Browsing with the cache")
	require.Eventually(t, func() bool { return len(redis.Keys(t, "cache:")) > 0 }, 30*time.Second, time.Millisecond)

	assert.Equal(t, exitInterrupted, child.interrupt(t))
	assert.Empty(t, redis.Keys(t, ""))
}

func TestServeUntilCtrlC(t *testing.T) {
	redis := redistest.Start(t, redistest.Single)
	child := startShop(t, "-serve", "0", "-redis", redis.URL())
	_, url, _ := strings.Cut(child.awaitLine(t, "Serving"), "curl ")
	require.True(t, strings.HasPrefix(url, "http://127.0.0.1:"), url)

	response, err := http.Get(url)
	require.NoError(t, err)
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.JSONEq(t, `{"id":1,"name":"Apple brioche no. 1","price_cents":160,"revision":1}`, string(body))

	_, order, _ := strings.Cut(child.awaitLine(t, "  curl -X PUT "), "PUT ")
	url, purchase, _ := strings.Cut(order, " -d ")
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, url, strings.NewReader(strings.Trim(purchase, "'")))
	require.NoError(t, err)
	response, err = http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.Equal(t, http.StatusOK, response.StatusCode)

	assertRefused(t, shop(t, "-serve", response.Request.Host), exitFailed, "listen tcp "+response.Request.Host)
	assert.Equal(t, exitOK, child.interrupt(t))
	assert.Empty(t, redis.Keys(t, ""))
}

// childShop is the program in a process of its own.
type childShop struct {
	cmd     *exec.Cmd
	process *proctest.Process
	output  *bufio.Scanner
	temp    string
}

func startShop(t *testing.T, args ...string) childShop {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send Ctrl-C to a process")
	}
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env = append(os.Environ(), asShop+"=1")
	return startChild(t, cmd)
}

func startChild(t *testing.T, cmd *exec.Cmd) childShop {
	t.Helper()
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _ = reader.Close() })
	require.NoError(t, reader.SetReadDeadline(time.Now().Add(2*time.Minute)))

	c := childShop{cmd: cmd, output: bufio.NewScanner(reader), temp: t.TempDir()}
	c.cmd.Env = append(c.cmd.Env, "TMPDIR="+c.temp)
	c.cmd.Stdout, c.cmd.Stderr = writer, writer
	c.process = proctest.Start(t, c.cmd)
	require.NoError(t, writer.Close())
	return c
}

func (c childShop) awaitLine(t *testing.T, prefix string) string {
	t.Helper()
	for c.output.Scan() {
		if strings.HasPrefix(c.output.Text(), prefix) {
			return c.output.Text()
		}
		t.Log(c.output.Text())
	}
	require.FailNow(t, "the shop never printed "+prefix)
	return ""
}

// interrupt presses Ctrl-C, and returns the exit status.
func (c childShop) interrupt(t *testing.T) int {
	t.Helper()
	return c.exitOn(t, os.Interrupt)
}

// exitOn sends a signal, checks that no file is left, and returns the exit status.
func (c childShop) exitOn(t *testing.T, signal os.Signal) int {
	t.Helper()
	require.NoError(t, c.cmd.Process.Signal(signal))
	for c.output.Scan() {
		t.Log(c.output.Text())
	}
	require.NoError(t, c.output.Err())
	<-c.process.Exited()
	assertEmptyDir(t, c.temp)
	return c.cmd.ProcessState.ExitCode()
}

func assertEmptyDir(t *testing.T, dir string) {
	t.Helper()
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}
