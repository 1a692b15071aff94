package redistest

import (
	"context"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) { Main(m) }

func set(ctx context.Context, c rueidis.Client, key, value string) error {
	return c.Do(ctx, c.B().Set().Key(key).Value(value).Build()).Error()
}

func get(ctx context.Context, c rueidis.Client, key string) (string, error) {
	return c.Do(ctx, c.B().Get().Key(key).Build()).ToString()
}

// spread returns three keys, which on a Cluster belong to primaries 0, 1 and 2.
func spread(prefix string) []string {
	return []string{prefix + "0{b}", prefix + "1{c}", prefix + "2{a}"}
}

func TestKeysCoversAllPrimariesAndTakesThePrefixAsText(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, srv *Server) {
		client, name := srv.Client(t), Name(t)
		want := spread(name + `[x]*?\`)
		for _, key := range append(spread(name+"xyz"), want...) {
			require.NoError(t, set(t.Context(), client, key, "v"))
		}
		assert.Equal(t, want, srv.Keys(t, name+`[x]*?\`))
		assert.Len(t, srv.OnEach(t, "PING"), len(srv.Addrs()))
	})
}

func TestURLConnectsInTheSameMode(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, srv *Server) {
		option, err := rueidis.ParseURL(srv.URL())
		require.NoError(t, err)
		assert.Equal(t, srv.Addrs(), option.InitAddress)
		want := rueidis.ClientModeCluster
		if srv.Kind() == Single {
			want = rueidis.ClientModeStandalone
		}
		assert.Equal(t, want, connect(t, option).Mode())
		assert.Equal(t, want, srv.Client(t).Mode())
	})
}

func TestRestartBringsAKilledPrimaryBackEmpty(t *testing.T) {
	t.Parallel()
	EachOwn(t, func(t *testing.T, srv *Server) {
		if srv.Kind() == Mini {
			assert.Panics(t, func() { srv.Kill(0) })
			return
		}
		client, keys := srv.Client(t), spread("k")[:len(srv.Addrs())]
		for _, key := range keys {
			require.NoError(t, set(t.Context(), client, key, "v"))
		}
		srv.Kill(0)
		require.Error(t, set(t.Context(), client, keys[0], "v"))
		srv.Restart(0)
		assert.ElementsMatch(t, keys[1:], srv.Keys(t, ""))
		require.NoError(t, set(t.Context(), srv.Client(t), keys[0], "v"))
	})
}

func TestSharedServersCannotBeKilled(t *testing.T) {
	t.Parallel()
	EachReal(t, func(t *testing.T, srv *Server) {
		assert.Panics(t, func() { srv.Kill(0) })
	})
}

func TestArgumentsReachTheServer(t *testing.T) {
	t.Parallel()
	config, err := Start(t, Single, "--maxmemory", "8mb").OnEach(t, "CONFIG", "GET", "maxmemory")[0].AsStrMap()
	require.NoError(t, err)
	assert.Equal(t, strconv.Itoa(8<<20), config["maxmemory"])

	_, err = Launch(Single, "--no-such-setting", "1")
	require.ErrorContains(t, err, "no-such-setting")
	_, err = Launch(Mini, "--maxmemory", "8mb")
	require.ErrorContains(t, err, "no arguments")
}

func TestATakenPortIsRecognised(t *testing.T) {
	t.Parallel()
	needBinary(t, Cluster)
	listener, err := net.Listen("tcp", host+":0")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	taken := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)

	for _, n := range []*node{{port: taken}, {port: pickPort(), busPort: taken}} {
		n.dir = t.TempDir()
		t.Cleanup(n.kill)
		require.ErrorIs(t, n.start(), errPortTaken)
	}
}

func TestLinkBreaksOnlyItsOwnClient(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, srv *Server) {
		client, link := srv.Link(t)
		keys := spread(Name(t))[:len(srv.Addrs())]

		link.Node(0).Cut()
		require.Error(t, set(t.Context(), client, keys[0], "v"))
		for _, key := range keys[1:] {
			require.NoError(t, set(t.Context(), client, key, "v"))
		}

		link.Cut()
		for _, key := range keys {
			require.Error(t, set(t.Context(), client, key, "v"))
			require.NoError(t, set(t.Context(), srv.Client(t), key, "direct"))
		}

		link.Restore()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for _, key := range keys {
			got, err := get(ctx, client, key)
			require.NoError(t, err)
			assert.Equal(t, "direct", got)
		}
	})
}

func TestLinkLosesTheReplyToACommandThatRan(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, srv *Server) {
		client, link := srv.Link(t)
		direct := srv.Client(t)
		link.LoseReplies()
		for _, key := range spread(Name(t))[:len(srv.Addrs())] {
			require.Error(t, set(t.Context(), client, key, "v"))
			got, err := get(t.Context(), direct, key)
			require.NoError(t, err)
			assert.Equal(t, "v", got)
		}
	})
}
