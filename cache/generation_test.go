package cache_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/internal/testkit/released"
)

// log runs a command on the cache's log.
func (f *fixture) log(command string, args ...string) rueidis.RedisResult {
	prefix := "cache:" + f.name + ":"
	return f.client.Do(f.Context(), f.client.B().Arbitrary(command).Keys(prefix+"{"+prefix+"}:log").Args(args...).Build())
}

// missingClears returns an instance that is subscribed, and hears of no Clear.
func (f *fixture) missingClears() *loader {
	return f.instanceOn(filteredClient{f.srv.Client(f), func(m rueidis.PubSubMessage) bool { return !strings.HasPrefix(m.Message, "clear") }})
}

// awaitRoll waits until the instances that are running listen to the roll.
func (f *fixture) awaitRoll() {
	prefix := "cache:" + f.name + ":"
	f.await("the roll's listeners", func() bool {
		for _, node := range f.client.Nodes() {
			counts, err := node.Do(f.Context(), node.B().PubsubNumsub().Channel(prefix+"events", prefix+"roll").Build()).AsIntMap()
			if err != nil || counts[prefix+"events"] != counts[prefix+"roll"] {
				return false
			}
		}
		return true
	})
}

func TestClearTouchesNoEntry(t *testing.T) {
	everywhere(t, func(f *fixture) {
		var scans atomic.Int64
		a := f.instanceOn(redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
			if mentions(cmds, f.name+":*") {
				scans.Add(1)
			}
			send()
			return nil
		}))
		unaware := f.missingClears()
		f.expect(a.Get, 1, "v1")
		f.expect(unaware.Strict().Get, 1, "v1")
		f.awaitRoll()

		for i, get := range []func() getFunc{
			func() getFunc { return a.Get },
			func() getFunc { return unaware.Strict().Get },
			func() getFunc { return f.instance().Get },
		} {
			before, value := f.entry(1), fmt.Sprint("new", i)
			f.db.set(1, value)
			require.NoError(f, a.Clear(f.Context()))
			assert.Equal(f, before, f.entry(1))
			assert.False(f, f.inRedis(a, 1))
			f.expect(get(), 1, value)
		}
		assert.Zero(f, scans.Load())
	})
}

// rewriting is a connection that replaces some bytes of what it sends by as many others.
type rewriting struct {
	net.Conn
	from, to string
}

func (c rewriting) Write(p []byte) (int, error) {
	return c.Conn.Write(bytes.ReplaceAll(p, []byte(c.from), []byte(c.to)))
}

func TestClearReachesEntriesThatAProxyHidesFromScans(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		option := f.srv.ClientOption()
		option.DialCtxFn = func(ctx context.Context, addr string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
			conn, err := redistest.Dial(ctx, addr, dialer, config)
			if err != nil {
				return nil, err
			}
			return rewriting{conn, f.name + ":*", f.name + ":?"}, nil // a scan finds only the keys 0 to 9
		}
		client, err := rueidis.NewClient(option)
		require.NoError(f, err)
		f.Cleanup(client.Close)
		keys, l := inputRange(200), f.instanceOn(client, f.batched)
		setAll := func(value string) map[int]string {
			rows := map[int]string{}
			for _, key := range keys {
				f.db.set(key, value)
				rows[key] = value
			}
			return rows
		}
		require.Equal(f, setAll("old"), f.getMany(l, keys...).value())

		rows := setAll("new")
		require.NoError(f, l.Clear(f.Context()))
		assert.NotEmpty(f, f.entry(100))
		assert.Equal(f, rows, f.getMany(f.instance(f.batched), keys...).value())
	})
}

func TestClearOutdatesALoadOnAnInstanceThatMissedIt(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, unaware := f.instance(), f.missingClears()
		older, load := f.pausedGet(unaware.Strict().Get, 1)
		f.awaitRoll()
		f.db.set(1, "v2")
		require.NoError(f, a.Clear(f.Context()))

		joined := f.get(unaware.Strict().Get, 1)
		load.open()
		older.value()
		assert.Equal(f, "v2", joined.value())
		f.expect(a.Get, 1, "v2")
	})
}

func TestNobodyWaitsForALoadFromBeforeAClear(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(), f.instance()
		older, load := f.pausedGet(b.Get, 1)
		f.awaitRoll()
		f.db.set(1, "v2")
		require.NoError(f, a.Clear(f.Context()))
		f.expect(a.Get, 1, "v2")
		load.open()
		older.value()
		f.expect(b.Strict().Get, 1, "v2")
	})
}

func TestALostLogBringsNothingBack(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance()
		f.expect(a.Get, 1, "v1")
		old, err := f.log("HGETALL").AsStrMap()
		require.NoError(f, err)
		f.awaitRoll()
		f.db.set(1, "v2")
		require.NoError(f, a.Clear(f.Context()))

		require.NoError(f, f.log("HSET", "era", old["era"], "position", old["position"], "floor", old["floor"]).Error())
		f.expect(a.Strict().Get, 1, "v2")

		f.db.set(1, "v3")
		require.NoError(f, a.Clear(f.Context()))
		require.NoError(f, f.log("DEL").Error())
		f.expect(f.instance().Get, 1, "v3")
	})
}

func TestClearBesideTheFirstRelease(t *testing.T) {
	t.Parallel()
	srv, err := redistest.Launch(redistest.Single)
	if err != nil {
		t.Skip("there is no Redis to start: ", err)
	}
	t.Cleanup(srv.Close)
	if srv.ClientOption().TLSConfig != nil || srv.ClientOption().Password != "" {
		t.Skip("the old program has no password or TLS")
	}
	f := newFixture(t, srv)
	program := exec.CommandContext(t.Context(), released.Build(t, "testdata/released"), srv.Addrs()[0], f.name)
	in, err := program.StdinPipe()
	require.NoError(t, err)
	out, err := program.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, program.Start())
	t.Cleanup(func() { _ = program.Wait() })
	answers := bufio.NewScanner(out)
	old := func(line string) string {
		_, err := fmt.Fprintln(in, line)
		require.NoError(t, err)
		require.True(t, answers.Scan())
		return answers.Text()
	}

	l := f.instance()
	require.Equal(t, "v1", old("get v1"))
	require.Equal(t, "v1", old("get v2"))
	require.NoError(t, l.Clear(t.Context()))
	assert.Equal(t, "v2", old("get v2"))

	f.db.set(1, "v2")
	f.expect(l.Get, 1, "v2")
	f.db.set(1, "v3")
	old("clear")
	f.expect(l.Strict().Get, 1, "v3")
	f.awaitValue(l, 1, "v3")
	assert.Equal(t, "v3", old("get v3"))

	// The first release writes no log, so those who hear it must.
	tiles := f.instance(on(l), lastingCopies)
	f.expect(tiles.Get, 1, "[v3]")
	f.db.set(1, "v4")
	old("invalidate")
	f.awaitValue(tiles, 1, "[v4]")
}
