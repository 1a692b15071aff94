package hotkey

import (
	"bytes"
	"context"
	"crypto/tls"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const (
	password = "s3cret-word"
	lastWord = "end-of-the-traffic"
)

// watchedConn tells when MONITOR has begun on it, and lets its deadline pass after lastWord.
type watchedConn struct {
	net.Conn
	began chan<- struct{}
	asked atomic.Bool
	tail  []byte
}

func (c *watchedConn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("MONITOR")) {
		c.asked.Store(true)
	}
	return c.Conn.Write(p)
}

func (c *watchedConn) Read(p []byte) (int, error) {
	if bytes.Contains(c.tail, []byte(lastWord)) {
		return 0, os.ErrDeadlineExceeded
	}
	n, err := c.Conn.Read(p)
	if c.asked.Load() {
		if c.tail == nil {
			c.began <- struct{}{}
		}
		c.tail = append(c.tail[max(len(c.tail)-len(lastWord), 0):], p[:n]...)
	}
	return n, err
}

// sampleDuring runs traffic once every primary is being watched.
func sampleDuring(ctx context.Context, srv *redistest.Server, option rueidis.ClientOption, traffic func()) (entries []Entry, err error) {
	began, done := make(chan struct{}, 8), make(chan struct{})
	option.DialCtxFn = func(ctx context.Context, addr string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
		conn, err := redistest.Dial(ctx, addr, dialer, config)
		if err != nil {
			return nil, err
		}
		return &watchedConn{Conn: conn, began: began}, nil
	}
	go func() {
		defer close(done)
		entries, err = Sample(ctx, option, patience)
	}()
	for range srv.Addrs() {
		select {
		case <-began:
		case <-done:
			return entries, err
		}
	}
	traffic()
	<-done
	return entries, err
}

// runOn sends a command to every primary. In a Cluster, one of them takes it.
func runOn(t *testing.T, client rueidis.Client, words ...string) {
	for _, node := range client.Nodes() {
		err := node.Do(t.Context(), node.B().Arbitrary(words[0]).Args(words[1:]...).Build()).Error()
		if reply, ok := rueidis.IsRedisErr(err); !rueidis.IsRedisNil(err) && (!ok || !strings.HasPrefix(reply.Error(), "MOVED")) {
			assert.NoError(t, err, words[0])
		}
	}
}

func TestSampleCountsKeysOnEveryPrimary(t *testing.T) {
	t.Parallel()
	var everyByte []byte
	for c := range 256 {
		everyByte = append(everyByte, byte(c))
	}
	for _, kind := range []redistest.Kind{redistest.Single, redistest.Cluster} {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			srv := redistest.Start(t, kind)
			client := srv.Client(t)
			commands := [][]string{
				{"GET", `say "hi" \ ] "`}, {"GET", string(everyByte)}, {"GET", ""}, {"GET", strings.Repeat("x", 1025)},
				{"set", "{t}a", "value", "EX", "100"},
				{"MSET", "{t}a", "value", "{t}b", "value"},
				{"MGET", "{t}a", "{t}b", "{t}c"},
				{"HSET", "hash", "field", "value"},
				{"OBJECT", "ENCODING", "hash"},
				{"ZUNIONSTORE", "{z}to", "2", "{z}1", "{z}2", "WEIGHTS", "1", "2"},
				{"BLPOP", "{l}1", "{l}2", "0.01"},
				{"XREAD", "COUNT", "1", "STREAMS", "{s}1", "{s}2", "0", "0"},
				{"EVAL", "redis.call('GET', KEYS[1]) return redis.call('GET', KEYS[1])", "1", "scripted", "argument"},
				{"SET", "large", strings.Repeat("v", 2*lineBytes)},
				{"PUBLISH", "channel", "message"}, {"SPUBLISH", "channel", "message"},
			}
			want := map[string]int64{
				`say "hi" \ ] "`: 1, string(everyByte): 1, "": 1, "{t}a": 3, "{t}b": 2, "{t}c": 1, "hash": 2,
				"{z}to": 1, "{z}1": 1, "{z}2": 1, "{l}1": 1, "{l}2": 1, "{s}1": 1, "{s}2": 1, "scripted": 2, "large": 1,
			}
			for i := range 30 { // enough to reach every primary
				key := "k" + strconv.Itoa(i)
				commands, want[key] = append(commands, []string{"GET", key}), 1
			}
			entries, err := sampleDuring(t.Context(), srv, srv.ClientOption(), func() {
				for _, words := range commands {
					runOn(t, client, words...)
				}
				runOn(t, client, "ECHO", lastWord)
			})
			require.NoError(t, err)
			got := map[string]int64{}
			for _, e := range entries {
				got[e.Key] = e.Count
			}
			require.Equal(t, want, got)
			assert.Equal(t, Entry{"{t}a", 3}, entries[0])
		})
	}
}

func TestSampleLogsInAndKeepsToItsDatabase(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	option := srv.ClientOption()
	option.SelectDB, option.PipelineMultiplex = 2, -1
	client, err := rueidis.NewClient(option)
	require.NoError(t, err)
	defer client.Close()
	runOn(t, client, "ACL", "SETUSER", "watcher", "on", ">"+password+"2", "+@all")
	runOn(t, client, "CONFIG", "SET", "requirepass", password)

	for name, set := range map[string]func(*rueidis.ClientOption){
		"password": func(o *rueidis.ClientOption) { o.Password = password },
		"user":     func(o *rueidis.ClientOption) { o.Username, o.Password = "watcher", password+"2" },
		"function": func(o *rueidis.ClientOption) {
			o.AuthCredentialsFn = func(rueidis.AuthCredentialsContext) (rueidis.AuthCredentials, error) {
				return rueidis.AuthCredentials{Password: password}, nil
			}
		},
		"RESP2": func(o *rueidis.ClientOption) { o.Password, o.AlwaysRESP2 = password, true },
	} {
		login := option
		set(&login)
		entries, err := sampleDuring(t.Context(), srv, login, func() {
			inOther := client.DoMulti(t.Context(), client.B().Select().Index(1).Build(),
				client.B().Get().Key("elsewhere").Build(), client.B().Select().Index(2).Build())
			assert.NoError(t, inOther[0].Error())
			runOn(t, client, "MGET", "a", "a")
			runOn(t, client, "ECHO", lastWord)
		})
		require.NoError(t, err, name)
		assert.Equal(t, []Entry{{"a", 2}}, entries, name)
	}
}

func TestSampleReportsARefusalWithoutThePassword(t *testing.T) {
	t.Parallel()
	user := func(rules ...string) []string { return append([]string{"--user", "u", "on"}, rules...) }
	for name, c := range map[string]struct {
		args []string
		says string
	}{
		"no MONITOR":      {user(">"+password, "+@all", "-monitor"), "MONITOR: \"NOPERM"},
		"no COMMAND":      {user(">"+password, "+@all", "-command"), "COMMAND: NOPERM"},
		"wrong password":  {user(">another", "+@all"), "WRONGPASS"},
		"renamed MONITOR": {append(user(">"+password, "+@all"), "--rename-command", "MONITOR", "WATCHALL"), "unknown command"},
		"renamed AUTH":    {append(user(">"+password, "+@all"), "--rename-command", "AUTH", "LOGIN"), "the connection"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			option := redistest.Start(t, redistest.Single, c.args...).ClientOption()
			option.Username, option.Password = "u", password
			for _, option.AlwaysRESP2 = range []bool{false, true} {
				_, err := Sample(t.Context(), option, time.Millisecond)
				require.ErrorIs(t, err, ErrRefused)
				assert.ErrorContains(t, err, c.says)
				assert.NotContains(t, err.Error(), password)
			}
		})
	}
}

func TestSampleEnds(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	option := srv.ClientOption()
	option.SendToReplicas = func(rueidis.Completed) bool { return true }
	option.Standalone.ReplicaAddress = srv.Addrs()
	entries, err := Sample(t.Context(), option, 20*time.Millisecond)
	require.NoError(t, err, "by itself")
	assert.Empty(t, entries)

	ctx, cancel := context.WithCancel(t.Context())
	_, err = sampleDuring(ctx, srv, srv.ClientOption(), cancel)
	assert.Equal(t, context.Canceled, err)

	_, err = sampleDuring(t.Context(), srv, srv.ClientOption(), func() { srv.Kill(0) })
	assert.ErrorIs(t, err, ErrUnavailable)
	assert.ErrorContains(t, err, srv.Addrs()[0])
}

func TestSampleRefusesBadInput(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Mini)
	option := srv.ClientOption()
	for _, d := range []time.Duration{-time.Second, 0, 5, time.Minute + 1} {
		_, err := Sample(t.Context(), option, d)
		assert.ErrorIs(t, err, ErrInvalid)
	}
	withPassword := ":" + password + "@" + srv.Addrs()[0]
	for _, addrs := range [][]string{nil, {"redis://" + withPassword}, {withPassword}} {
		_, err := Sample(t.Context(), rueidis.ClientOption{InitAddress: addrs}, time.Second)
		require.ErrorIs(t, err, ErrInvalid)
		assert.NotContains(t, err.Error(), password)
	}
	_, err := Sample(t.Context(), option, time.Second)
	assert.ErrorIs(t, err, ErrRefused, "miniredis has no MONITOR")

	option.DialCtxFn = func(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) { return nil, errNoAnswer }
	for _, option.ForceSingleClient = range []bool{false, true} {
		_, err = Sample(t.Context(), option, time.Second)
		assert.ErrorIs(t, err, ErrUnavailable)
		assert.ErrorIs(t, err, errNoAnswer)
	}
}
