package hotkey

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// fleetConfig has short slices, and a window that no hit leaves during a test.
func fleetConfig(t *testing.T) Config {
	return Config{Name: redistest.Name(t), Window: 20 * time.Second, Slices: 100, Threshold: 100}
}

func TestKeyThatIsHotOnlyAcrossInstancesIsFoundByAll(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		const viral = "{a}:*\x00\xff \"b\""
		cfg := fleetConfig(t)
		var (
			instances [3]*Detector
			told      [3]atomic.Bool
		)
		for i := range instances {
			cfg.OnHot = func(e Entry) { told[i].Store(assert.Equal(t, Entry{viral, 100}, e)) }
			instances[i] = open(t, srv.Client(t), cfg)
		}
		for _, d := range instances[:2] { // the third gets no traffic
			hit(d, "warm", 49)
			hit(d, viral, 50)
		}
		for i, d := range instances {
			eventually(t, "the totals", func() bool {
				return assert.ObjectsAreEqual([]Entry{{viral, 100}, {"warm", 98}}, d.Top(5))
			})
			eventually(t, "OnHot", told[i].Load)
		}
	})
}

// byHand returns a fleet whose slices are so long that only the test reports to it,
// and the number of the present slice.
func byHand(t *testing.T, srv *redistest.Server, name string) (*fleet, int64) {
	d := open(t, srv.Client(t), Config{Name: name, Window: 3 * 10_000 * time.Hour, Slices: 3})
	return d.fleet, time.Now().UnixMilli() / d.cfg.slice().Milliseconds()
}

func totalsOf(t *testing.T, f *fleet, last int64) map[string]int64 {
	t.Helper()
	totals, _, err := f.totals(t.Context(), last)
	require.NoError(t, err)
	return totals
}

func TestResentReportsCountOnce(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		name := redistest.Name(t)
		one, now := byHand(t, srv, name)
		other, _ := byHand(t, srv, name)
		first, second := countedSlice{now - 2, []Entry{{"a", 1}}}, countedSlice{now - 1, []Entry{{"a", 10}}}
		for _, s := range []countedSlice{first, first, second, first, second} {
			require.NoError(t, one.report(t.Context(), s))
		}
		require.NoError(t, other.report(t.Context(), countedSlice{now - 1, []Entry{{"a", 100}}}))
		assert.Equal(t, map[string]int64{"a": 111}, totalsOf(t, one, now-1))
	})
}

func TestFleetWindowHoldsItsOwnSlicesOnly(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		f, now := byHand(t, srv, redistest.Name(t))
		// The first is too old and the second in the future, so Redis drops them.
		for _, ago := range []int64{4, -2, 3, 2, 1, 0} {
			require.NoError(t, f.report(t.Context(), countedSlice{now - ago, []Entry{{digits(ago), 1}}}))
		}
		assert.Equal(t, map[string]int64{"3": 1, "2": 1}, totalsOf(t, f, now-2))
		assert.Equal(t, map[string]int64{"2": 1, "1": 1, "0": 1}, totalsOf(t, f, now))
		assert.Equal(t, map[string]int64{"0": 1}, totalsOf(t, f, now+2))
	})
}

func TestWhatIsStoredIsBoundedAndExpires(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		name, client := redistest.Name(t), srv.Client(t)
		f, now := byHand(t, srv, name)
		size := func(key string) int64 {
			n, err := client.Do(t.Context(), client.B().Zcard().Key(key).Build()).AsInt64()
			require.NoError(t, err)
			return n
		}
		for i := range 17 {
			f.instance = strconv.Itoa(i)
			require.NoError(t, f.report(t.Context(), countedSlice{now, numbered(f.instance+":", 300)}))
			require.EqualValues(t, min(256*(i+1), 4096), size(f.keys.slice(now)))
		}
		assert.Len(t, totalsOf(t, f, now), 256)
		assert.EqualValues(t, 1000, size(f.keys.totals(now)))

		stored := srv.Keys(t, "hotkey:{"+name+"}:")
		assert.Len(t, stored, 17+4)
		for _, key := range stored {
			left, err := client.Do(t.Context(), client.B().Ttl().Key(key).Build()).AsInt64()
			require.NoError(t, err)
			assert.Positive(t, left, key)
		}
	})
}

func TestKeysAreSpelledAsDocumented(t *testing.T) {
	k := keysOf(&Config{Name: "shop", Window: 5 * time.Second, Slices: 10})
	assert.Equal(t, []string{
		"hotkey:{shop}:v1:ranking", "hotkey:{shop}:v1:ranked-at", "hotkey:{shop}:v1:500x10:slice:7",
		"hotkey:{shop}:v1:500x10:totals:7", "hotkey:{shop}:v1:500x10:by:me",
	}, append(k.ranking(), k.slice(7), k.totals(7), k.lastReport("me")))
}

func TestRedisDownAndBack(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		cfg := fleetConfig(t)
		client, link := srv.Link(t)
		d, other := open(t, client, cfg), open(t, srv.Client(t), cfg)
		hit(other, "theirs", 100)
		eventually(t, "shared", func() bool { return d.IsHot("theirs") && d.Stats().Shared })

		link.Cut()
		hit(d, "mine", 100)
		eventually(t, "local", func() bool { return d.IsHot("mine") && !d.IsHot("theirs") && !d.Stats().Shared })
		assert.Positive(t, d.Stats().RedisErrors)
		_, err := d.Ranking(t.Context(), 1)
		assert.ErrorIs(t, err, ErrUnavailable)

		link.Restore()
		eventually(t, "shared again", func() bool { return d.IsHot("theirs") && d.IsHot("mine") && d.Stats().Shared })
		eventually(t, "reporting again", func() bool { hit(d, "later", 100); return other.IsHot("later") })
	})
}

func TestCloseSharesTheLastHits(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		name := redistest.Name(t)
		f, now := byHand(t, srv, name)
		d := open(t, srv.Client(t), *f.cfg)
		hit(d, "a", 7)
		require.NoError(t, d.Close())
		assert.Equal(t, map[string]int64{"a": 7}, totalsOf(t, f, now))
		_, err := d.Ranking(t.Context(), 1)
		assert.ErrorIs(t, err, ErrClosed)
	})
}

func TestRedisTimePicksTheSlice(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		d := open(t, srv.Client(t), Config{Name: redistest.Name(t), Window: time.Hour})
		for _, skew := range []time.Duration{24 * time.Hour, -24 * time.Hour} {
			s := d.newSlider()
			right := s.number
			s.offset += skew.Milliseconds()
			s.number += int64(skew / d.cfg.slice())
			s.window.slide(countedSlice{number: s.number - 1}, s.number-1)

			_, err := s.readTotals(t.Context(), 0)
			require.NoError(t, err)
			assert.InDelta(t, time.Now().UnixMilli(), s.now(), float64(patience.Milliseconds()))
			assert.Equal(t, right, s.number)
			assert.Equal(t, right-1, s.window.slices[0].number)
		}
	})
}

var errNoAnswer = errors.New("no answer")

// silentClient fails each command after a while, and so can be used inside a bubble.
func silentClient(t *testing.T, after time.Duration) rueidis.Client {
	option := redistest.Start(t, redistest.Mini).ClientOption()
	option.ForceSingleClient = true
	client, err := rueidis.NewClient(option)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return mute{client, muteConn{builder: client.B(), after: after}}
}

// mute uses its client's connections for nothing, since they are outside the bubble.
type mute struct {
	rueidis.Client
	conn muteConn
}

func (m mute) Dedicate() (rueidis.DedicatedClient, func()) { return m.conn, func() {} }

func (m mute) Do(ctx context.Context, cmd rueidis.Completed) rueidis.RedisResult {
	return m.conn.Do(ctx, cmd)
}

type muteConn struct {
	rueidis.DedicatedClient
	builder rueidis.Builder
	after   time.Duration
}

func (c muteConn) B() rueidis.Builder { return c.builder }
func (muteConn) Close()               {}

func (c muteConn) Do(ctx context.Context, _ rueidis.Completed) rueidis.RedisResult {
	select {
	case <-time.After(c.after):
	case <-ctx.Done():
	}
	return rueidis.NewErrorResult(errNoAnswer)
}

func (c muteConn) DoMulti(ctx context.Context, cmds ...rueidis.Completed) []rueidis.RedisResult {
	return slices.Repeat([]rueidis.RedisResult{c.Do(ctx, cmds[0])}, len(cmds))
}

type writerFunc func(line string)

func (w writerFunc) Write(p []byte) (int, error) {
	w(string(p))
	return len(p), nil
}

func TestSilentRedisDelaysNeitherDetectionNorClose(t *testing.T) {
	client := silentClient(t, time.Hour)
	synctest.Test(t, func(t *testing.T) {
		var warnings atomic.Int64
		d, err := New(client, Config{Name: "n", Threshold: 10, Logger: slog.New(slog.NewTextHandler(writerFunc(func(line string) {
			if strings.Contains(line, "cannot be shared") {
				warnings.Add(1)
			}
		}), nil))})
		require.NoError(t, err)
		hit(d, "a", 10)
		pass(2 * 500 * time.Millisecond)
		assert.True(t, d.IsHot("a"))
		pass(time.Minute)
		assert.EqualValues(t, 1, warnings.Load())

		d.Record("unshared")
		start := time.Now()
		assert.ErrorIs(t, d.Close(), ErrUnavailable)
		assert.LessOrEqual(t, time.Since(start), 5*time.Second)
		pass(time.Minute) // the link's last question times out
	})
}

func TestHitsLeaveTheWindowDuringAStall(t *testing.T) {
	client := silentClient(t, 0)
	synctest.Test(t, func(t *testing.T) {
		stall := writerFunc(func(string) { time.Sleep(time.Minute) }) // on the first failure
		d := open(t, client, Config{Name: "n", Threshold: 10, Logger: slog.New(slog.NewTextHandler(stall, nil))})
		hit(d, "a", 9)
		pass(time.Minute + 700*time.Millisecond)
		d.Record("a")
		pass(time.Second)
		assert.Equal(t, []Entry{{"a", 1}}, d.Top(1))
		assert.Less(t, d.Stats().RedisErrors, int64(10), "the slices that it missed are skipped")
	})
}

func TestABlockedLoggerDoesNotHoldUpClose(t *testing.T) {
	client := silentClient(t, 0)
	synctest.Test(t, func(t *testing.T) {
		stall := writerFunc(func(string) { time.Sleep(time.Minute) })
		d := open(t, client, Config{Name: "n", Threshold: 10, Logger: slog.New(slog.NewTextHandler(stall, nil))})
		hit(d, "a", 10)
		pass(10 * time.Second)
		start := time.Now()
		assert.ErrorContains(t, d.Close(), "Logger")
		assert.LessOrEqual(t, time.Since(start), 5*time.Second)
		pass(2 * time.Minute)
		assert.False(t, d.IsHot("a"))
	})
}
