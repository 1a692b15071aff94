package deployment

import (
	"context"
	"crypto/sha1"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// namedInLua finds a command that a script calls, or queues for later.
var namedInLua = regexp.MustCompile(`(?:call\(|later\(|\{)'([A-Z]+)'`)

func rulesOf(t *testing.T, rows ...string) (rules []string) {
	acl := table(t, "The least ACL")
	for _, row := range rows {
		require.Contains(t, acl, row)
		rules = append(rules, strings.Fields(strings.Trim(acl[row][0], "`"))...)
	}
	return rules
}

// scriptFolders has the workloads whose scripts are not in a folder of their name.
var scriptFolders = map[string][]string{
	"limiter": {"stock/gate/internal/budget", "stock/gate/internal/blocklist"},
	"room":    {"stock/gate/internal/line"},
}

func scriptsOf(t *testing.T, pkg string) map[string]string {
	scripts, files := map[string]string{}, os.DirFS(filepath.Join("..", ".."))
	folders, listed := scriptFolders[pkg]
	if !listed {
		folders = []string{pkg}
	}
	for _, folder := range folders {
		require.NoError(t, fs.WalkDir(files, folder, func(file string, _ fs.DirEntry, err error) error {
			if file == "cache/audit" || file == "stock/gate" { // they have rules of their own
				return fs.SkipDir
			}
			if err != nil || filepath.Ext(file) != ".lua" {
				return err
			}
			source, err := fs.ReadFile(files, file)
			scripts[file] = string(source)
			return err
		}))
	}
	require.NotEmpty(t, scripts)
	return scripts
}

// This covers the branches that no workload reaches.
func TestTheACLHasEveryCommandThatAScriptNames(t *testing.T) {
	t.Parallel()
	for pkg := range workloads {
		rules := rulesOf(t, "Every client", pkg)
		for file, source := range scriptsOf(t, pkg) {
			for _, call := range namedInLua.FindAllStringSubmatch(source, -1) {
				assert.Contains(t, rules, "+"+strings.ToLower(call[1]), file)
			}
		}
	}
}

// scriptLog notes who has run which scripts. A new server asks for each source only once,
// and from whoever comes first, so the others are known to have run it by its digest.
type scriptLog struct {
	mu      sync.Mutex
	sources map[string]string  // by digest
	users   map[[2]string]bool // user and digest
}

func (l *scriptLog) tap(client rueidis.Client, user string) rueidis.Client {
	return redistest.Tap(client, func(_ context.Context, cmds [][]string, send func()) error {
		l.mu.Lock()
		for _, cmd := range cmds {
			switch cmd[0] {
			case "EVAL":
				digest := fmt.Sprintf("%x", sha1.Sum([]byte(cmd[1])))
				l.sources[digest], l.users[[2]string{user, digest}] = cmd[1], true
			case "EVALSHA":
				l.users[[2]string{user, cmd[1]}] = true
			}
		}
		l.mu.Unlock()
		send()
		return nil
	})
}

func (l *scriptLog) ranBy(user string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var ran strings.Builder
	for digest, source := range l.sources {
		if l.users[[2]string{user, digest}] {
			ran.WriteString(source)
		}
	}
	return ran.String()
}

func TestEachPackageRunsUnderTheLeastACL(t *testing.T) {
	t.Parallel()
	for _, kind := range []redistest.Kind{redistest.Single, redistest.Cluster} {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			srv, minReplicas := redistest.Start(t, kind), 0
			if kind == redistest.Cluster {
				srv.AddReplicas(t)
				minReplicas = 1
			}
			nodes := nodesOf(t, srv)
			// This runs after the subtests, and so also sees the clients' last words.
			defer func() {
				for _, node := range nodes {
					entries, err := node.Do(t.Context(), node.B().AclLog().Count(100).Build()).ToAny()
					require.NoError(t, err)
					assert.Empty(t, entries, "ACL LOG")
				}
			}()
			log := scriptLog{sources: map[string]string{}, users: map[[2]string]bool{}}
			together(t, func(t *testing.T, pkg string) {
				client, admin := log.tap(logIn(t, srv, nodes, pkg), pkg), log.tap(srv.Client(t), "admin")
				require.NoError(t, workloads[pkg](site{T: t, client: client, admin: admin, srv: srv, minReplicas: minReplicas}).close())

				ran := log.ranBy(pkg)
				for file, source := range scriptsOf(t, pkg) {
					if !strings.Contains(ran, source) {
						t.Errorf("the workload never ran %s", file)
					}
				}
			})
		})
	}
}

// nodesOf returns a client for each primary and each replica, since a Cluster's client talks to both.
func nodesOf(t *testing.T, srv *redistest.Server) (nodes []rueidis.Client) {
	addrs := srv.Addrs()
	for _, reply := range srv.OnEach(t, "INFO", "replication") {
		info, err := reply.ToString()
		require.NoError(t, err)
		for _, at := range regexp.MustCompile(`ip=([^,]+),port=(\d+)`).FindAllStringSubmatch(info, -1) {
			addrs = append(addrs, net.JoinHostPort(at[1], at[2]))
		}
	}
	for _, addr := range addrs {
		option := srv.ClientOption()
		option.InitAddress, option.ForceSingleClient = []string{addr}, true
		nodes = append(nodes, connect(t, option))
	}
	return nodes
}

func connect(t *testing.T, option rueidis.ClientOption) rueidis.Client {
	client, err := rueidis.NewClient(option)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// logIn returns a client whose user has the package's rules and no others.
func logIn(t *testing.T, srv *redistest.Server, nodes []rueidis.Client, pkg string) rueidis.Client {
	rows, option := []string{"Every client", pkg}, srv.ClientOption()
	if info, _ := srv.OnEach(t, "INFO", "server")[0].ToString(); !strings.Contains(info, "redis_version:7.0.") {
		rows = append(rows, "Redis 7.2 and later, Valkey")
	}
	option.Username, option.Password = pkg, "password"
	for _, node := range nodes {
		setUser := node.B().AclSetuser().Username(pkg).Rule("reset", "on", ">password").Rule(rulesOf(t, rows...)...).Build()
		require.NoError(t, node.Do(t.Context(), setUser).Error())
	}
	return connect(t, option)
}
