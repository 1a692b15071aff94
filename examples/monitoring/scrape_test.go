package monitoring

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/proctest"
)

const patience = time.Minute

const prometheusConfig = `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - {job_name: shop, static_configs: [{targets: [%q, %q]}]}
`

var (
	client = &http.Client{Timeout: patience}
	// threshold ends each of an alert's conditions, as Prometheus prints them.
	threshold = regexp.MustCompile(` (>|<|==) [0-9.e+]+$`)
	// variables does Grafana's part.
	variables = strings.NewReplacer("$job", ".*", "$__rate_interval", "1m")
)

func TestEveryQueryFindsTheShopsMetrics(t *testing.T) {
	t.Parallel()
	prometheus := proctest.Find(t, "prometheus")
	shop := startShop(t)
	p := startPrometheus(t, prometheus, shop)

	// A ratio of rates is a number only once there is traffic between two scrapes.
	busy := []string{"cache_load_duration_seconds_count", "stock_order_duration_seconds_count", "cart_redis_duration_seconds_count", "room_asks_total"}
	round := 0
	await(t, "traffic to show", func() bool {
		round++
		visit(t, shop, round)
		return !slices.ContainsFunc(busy, func(counter string) bool { return len(p.query(t, "rate(shopcache_"+counter+"[1m]) > 0")) == 0 })
	})

	t.Run("manual", func(t *testing.T) {
		for _, pkg := range []string{"ledger", "outbox"} {
			assert.ElementsMatch(t, documented(t, pkg), find(`\n# TYPE (shopcache_`+pkg+`_\w+)`, string(send(t, "GET", "http://"+shop+"/metrics", ""))))
		}
	})

	t.Run("alerts", func(t *testing.T) {
		var rules []rule
		await(t, "every rule to be evaluated", func() bool {
			rules = p.rules(t)
			return !slices.ContainsFunc(rules, func(r rule) bool { return r.Health == "unknown" })
		})
		require.Len(t, rules, len(alertNames(t)))
		for _, r := range rules {
			assert.Equal(t, "ok", r.Health, "%s: %s", r.Name, r.LastError)
			assert.NotEqual(t, "firing", r.State, "%s, on a healthy shop", r.Name)
			conditions := strings.Split(r.Query, " and ")
			for i, condition := range conditions {
				require.Regexp(t, threshold, condition, r.Name)
				conditions[i] = threshold.ReplaceAllString(condition, "")
			}
			// Joined again, the conditions must also agree on their labels.
			p.assertData(t, strings.Join(conditions, " and "), find(`\$labels\.(\w+)`, r.Annotations.Summary))
		}
	})
	t.Run("dashboard", func(t *testing.T) {
		d := readDashboard(t)
		for _, panel := range d.Panels {
			assert.Equal(t, panel.Type == "row", len(panel.Targets) == 0, panel.Title)
			for _, target := range panel.Targets {
				p.assertData(t, variables.Replace(target.Expr), find(`{{(\w+)}}`, target.LegendFormat))
			}
		}
		for _, variable := range d.Templating.List {
			if variable.Type == "query" {
				parts := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query)
				require.NotNil(t, parts, variable.Query)
				p.assertData(t, parts[1], parts[2:])
			}
		}
	})
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(100 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

// start runs a server until the end of the test, and waits for it to log a text.
func start(t *testing.T, cmd *exec.Cmd, ready string) (log string) {
	output, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer output.Close()
	cmd.Stdout, cmd.Stderr, cmd.Env = output, output, append(os.Environ(), "TMPDIR="+t.TempDir())
	process := proctest.Start(t, cmd)
	await(t, cmd.Path, func() bool {
		log = string(read(t, output.Name()))
		select {
		case <-process.Exited():
			t.Fatalf("%s exited:\n%s", cmd.Path, read(t, output.Name()))
		default:
		}
		return strings.Contains(log, ready)
	})
	return log
}

// startShop returns the host:port of a new shop.
func startShop(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "shop")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "../shop").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return find(`http://(\S+)/products/1`, start(t, exec.Command(binary, "-serve", "0"), "/products/1"))[0]
}

// visit is one shopper, who browses, fills a cart, buys it and joins a line.
func visit(t *testing.T, shop string, n int) {
	cart := fmt.Sprintf("/carts/shopper-%d", n)
	for _, request := range [][3]string{
		{"GET", fmt.Sprintf("/products/%d", n)},
		{"GET", "/products/502"},
		{"PUT", cart + "/changes/1", `{"product": 502, "add": 1}`},
		{"PUT", cart + "/checkouts/1"},
		{"POST", cart + "/checkouts/1/pay"},
	} {
		send(t, request[0], "http://"+shop+request[1], request[2])
	}
	// Any answer of the waiting room will do.
	answer, err := client.Post(fmt.Sprintf("http://%s/buyers/shopper-%d/lines/504", shop, n), "", nil)
	require.NoError(t, err)
	require.NoError(t, answer.Body.Close())
}

func send(t *testing.T, method, address, body string) []byte {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body))
	require.NoError(t, err)
	response, err := client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Less(t, response.StatusCode, 300, "%s %s: %s", method, address, answer)
	return answer
}

// api is the address of a Prometheus's HTTP API.
type api string

func startPrometheus(t *testing.T, binary, target string) api {
	dir, addr := t.TempDir(), proctest.FreeAddr(t)
	rules, err := filepath.Abs("alerts.yml")
	require.NoError(t, err)
	config := filepath.Join(dir, "prometheus.yml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, prometheusConfig, rules, target, standIn(t)), 0o600))
	start(t, exec.Command(binary, "--config.file="+config, "--storage.tsdb.path="+filepath.Join(dir, "data"), "--web.listen-address="+addr),
		"Server is ready to receive web requests")
	return api("http://" + addr + "/api/v1/")
}

type rule struct {
	Name, Query, Health, LastError, State string
	Annotations                           struct{ Summary string }
}

func (p api) rules(t *testing.T) (all []rule) {
	var answer struct {
		Data struct{ Groups []struct{ Rules []rule } }
	}
	require.NoError(t, json.Unmarshal(send(t, "GET", string(p)+"rules", ""), &answer))
	for _, group := range answer.Data.Groups {
		all = append(all, group.Rules...)
	}
	return all
}

type sample struct {
	Metric map[string]string
	Value  [2]json.RawMessage // the time, and the value in quotes
}

func (p api) query(t *testing.T, expr string) []sample {
	t.Helper()
	var answer struct{ Data struct{ Result []sample } }
	require.NoError(t, json.Unmarshal(send(t, "GET", string(p)+"query?query="+url.QueryEscape(expr), ""), &answer))
	return answer.Data.Result
}

// assertData checks that a query gives numbers, under the labels that its text uses.
func (p api) assertData(t *testing.T, expr string, labels []string) {
	t.Helper()
	numbers := 0
	for _, s := range p.query(t, expr) {
		value, err := strconv.ParseFloat(strings.Trim(string(s.Value[1]), `"`), 64)
		require.NoError(t, err, expr)
		if !math.IsNaN(value) { // as an idle cache's hit rate is
			numbers++
		}
		for _, label := range labels {
			assert.Contains(t, s.Metric, label, expr)
		}
	}
	assert.Positive(t, numbers, expr)
}
