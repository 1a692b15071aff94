package audit_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// patience is a timeout that a loaded machine does not reach.
const patience = 30 * time.Second

func TestMain(m *testing.M) { redistest.Main(m) }

// site is a deployment that one test has to itself.
type site struct {
	*testing.T
	*redistest.Server
	client rueidis.Client
}

// onBoth runs a test on one server and on Cluster. An audit sees every key and setting,
// so the tests take turns on the package's shared servers, and reset them.
func onBoth(t *testing.T, test func(s site)) {
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		srv.OnEach(t, "FLUSHALL")
		srv.OnEach(t, "CONFIG", "SET", "maxmemory", "0", "maxmemory-policy", "noeviction", "save", "", "appendonly", "no",
			"slowlog-log-slower-than", "-1")
		srv.OnEach(t, "CONFIG", "RESETSTAT")
		srv.OnEach(t, "SLOWLOG", "RESET")
		test(site{t, srv, srv.Client(t)})
	})
}

func ownSite(t *testing.T, kind redistest.Kind, args ...string) site {
	srv := redistest.Start(t, kind, args...)
	return site{t, srv, srv.Client(t)}
}

func (s site) audit(cfg audit.Config) audit.Report {
	s.Helper()
	if cfg.KeysPerSecond == 0 {
		cfg.KeysPerSecond = 1_000_000
	}
	report, err := audit.Run(s.Context(), s.client, cfg)
	require.NoError(s, err)
	return report
}

func (s site) do(name, key string, args ...string) rueidis.RedisResult {
	s.Helper()
	result := command.Send(s.Context(), s.client, command.Command{Name: name, Keys: []string{key}, Args: args})[0]
	require.NoError(s, result.Error())
	return result
}

func (s site) number(name, key string) int64 {
	s.Helper()
	n, err := s.do(name, key).AsInt64()
	require.NoError(s, err)
	return n
}

// fill sets n keys, numbered after the prefix.
func (s site) fill(prefix string, n, size int, options ...string) {
	s.Helper()
	commands := make([]command.Command, n)
	for i := range commands {
		commands[i] = command.Command{Name: "SET", Keys: []string{prefix + strconv.Itoa(i)}, Args: append([]string{text(size)}, options...)}
	}
	for _, result := range command.Send(s.Context(), s.client, commands...) {
		require.NoError(s, result.Error())
	}
}

// limitMemory sets each primary's maxmemory so that the given share of it is in use.
func (s site) limitMemory(share float64) {
	for i, reply := range s.OnEach(s, "INFO", "memory") {
		info, _ := reply.ToString()
		_, rest, _ := strings.Cut(info, "used_memory:")
		used, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
		require.NoError(s, err)
		node := s.client.Nodes()[s.Addrs()[i]]
		require.NoError(s, node.Do(s.Context(), node.B().Arbitrary("CONFIG", "SET", "maxmemory", strconv.Itoa(int(used/share))).Build()).Error())
	}
}

// as returns the site as seen by a user with the given ACL rules.
func (s site) as(rules ...string) site {
	option := s.ClientOption()
	option.Username, option.Password, option.DisableCache = redistest.Name(s), "secret", true
	s.OnEach(s, append([]string{"ACL", "SETUSER", option.Username, "on", ">secret"}, rules...)...)
	client, err := rueidis.NewClient(option)
	require.NoError(s, err)
	s.Cleanup(client.Close)
	return site{s.T, s.Server, client}
}

// before returns the site with a client that calls fn ahead of its first such command.
func (s site) before(name string, fn func()) site {
	once := sync.OnceFunc(fn)
	return site{s.T, s.Server, redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
		if cmds[0][0] == name {
			once()
		}
		send()
		return nil
	})}
}

// loadMany reads keys 0 to n-1 through a Loader.
func (s site) loadMany(cfg cache.Config[int, string], n int) {
	s.Helper()
	cfg.RedisTimeout = patience
	cfg.LoadMany = func(_ context.Context, keys []int) (map[int]string, error) {
		rows := map[int]string{}
		for _, key := range keys {
			rows[key] = text(100)
		}
		return rows, nil
	}
	loader, err := cache.New(s.client, cfg)
	require.NoError(s, err)
	keys := make([]int, n)
	for i := range keys {
		keys[i] = i
	}
	_, err = loader.GetMany(s.Context(), keys)
	require.NoError(s, err)
	require.NoError(s, loader.Close())
}

func text(size int) string { return strings.Repeat("x", size) }

func numbered(n int, before ...string) []string {
	var words []string
	for i := range n {
		words = append(append(words, before...), strconv.Itoa(i))
	}
	return words
}

// found lists the findings of some kinds as "kind subject", with "!" after a serious one.
func found(report audit.Report, kinds ...audit.Kind) []string {
	var lines []string
	for _, f := range report.Findings {
		if slices.Contains(kinds, f.Kind) {
			lines = append(lines, string(f.Kind)+" "+f.Subject+map[bool]string{true: "!"}[f.Serious])
		}
	}
	return lines
}

func aboutKeys(report audit.Report) []string {
	return found(report, audit.BigKey, audit.HugeCollection, audit.NoTTL, audit.ExpireTogether, audit.OverLimit)
}

// onEach is a finding as it is made once for each primary.
func (s site) onEach(line string) []string { return slices.Repeat([]string{line}, len(s.Addrs())) }

func skipped(report audit.Report) []string {
	var checks []string
	for _, s := range report.NotChecked {
		checks = append(checks, s.Check)
	}
	slices.Sort(checks)
	return slices.Compact(checks)
}
