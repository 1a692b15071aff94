package bloom_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// staysUnsure waits until the filters say "maybe", and sees that an Add and a new
// instance do not bring a filter back, while a Rebuild does.
func (f *fleet) staysUnsure(filters ...*bloom.Filter) {
	t := f.t
	t.Helper()
	for _, filter := range filters {
		eventually(t, "the loss is noticed", func() bool { return !filter.Ready() })
	}
	chunks := f.chunks()
	require.NoError(t, filters[0].Add(t.Context(), numbered("k", 20)...))
	assert.Equal(t, chunks, f.chunks(), "Add creates no chunk")
	filters = append(filters, f.instance())
	assert.Never(t, func() bool {
		return slices.ContainsFunc(filters, func(filter *bloom.Filter) bool { return filter.Ready() || denies(filter, "unknown") })
	}, 300*time.Millisecond, 5*time.Millisecond)

	require.NoError(t, filters[0].Rebuild(t.Context(), keys("row")))
	for _, filter := range filters {
		f.knows(filter, "row")
	}
}

func TestEvictedBitsMeanMaybe(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		f.cfg.Capacity = 300_000 // two chunks, of which one stays
		a, b := f.built(), f.ready(f.instance())
		f.do("DEL", f.chunks()[1])
		f.staysUnsure(a, b)
		assert.Positive(t, f.log.count("Redis has lost the filter"))
	})
}

func TestEvictedSettingsMeanMaybe(t *testing.T) {
	each(t, func(_ *testing.T, f *fleet) {
		a := f.built()
		f.do("DEL", f.key("settings"))
		f.staysUnsure(a)
		f.forgets(a, "old") // leftover chunks are not used again
	})
}

func TestFlushMeansMaybe(t *testing.T) {
	t.Parallel()
	redistest.EachOwn(t, func(t *testing.T, srv *redistest.Server) {
		f := newFleet(t, srv)
		a, b := f.built(), f.ready(f.instance())
		require.NoError(t, a.Add(t.Context(), "before"))
		require.ErrorIs(t, a.Rebuild(t.Context(), keysAfter(func() { srv.OnEach(t, "FLUSHALL") })), bloom.ErrUnavailable)
		f.staysUnsure(a, b)
		require.NoError(t, a.Add(t.Context(), "after")) // the messages' numbers have started again
		f.knows(b, "after")
	})
}

func TestChunksDoNotLookIdle(t *testing.T) {
	t.Parallel()
	f := newFleet(t, redistest.Start(t, redistest.Single))
	f.built()
	chunk := f.chunks()[0]
	f.do("RESTORE", chunk, "0", f.text("DUMP", chunk), "REPLACE", "IDLETIME", "10000")
	eventually(t, "the chunk is marked as used", func() bool {
		idle, err := f.client.Do(t.Context(), f.client.B().ObjectIdletime().Key(chunk).Build()).AsInt64()
		return err == nil && idle < 10_000
	})
}

func TestLostMessagesAreMadeUpFor(t *testing.T) {
	for name, lost := range map[string]string{"first": "1", "middle": "2", "last": "3"} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, f *fleet) {
				a, added := f.built(), numbered("k", 3)
				b := f.ready(f.on(lossyClient{f.client, func(m string) bool { return !strings.HasPrefix(m, lost+" ") }}))
				for _, key := range added {
					require.NoError(t, a.Add(t.Context(), key))
				}
				f.knows(b, added...)
			})
		})
	}
}

func TestLostNewsOfASwitchIsMadeUpFor(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		a, b := f.built(), f.ready(f.deaf(f.client))
		require.NoError(t, a.Rebuild(t.Context(), keys("row")))
		f.knows(b, "row")
	})
}

func TestSilentLinkMeansMaybe(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		client, link := f.srv.Link(t)
		f.cfg.RedisTimeout = 5 * time.Second
		a, b := f.built(), f.ready(f.on(client))
		link.Silence()
		require.NoError(t, a.Add(t.Context(), "new"))
		eventually(t, "the silence is noticed", func() bool { return !b.Ready() })
		link.Restore()
		f.ready(b)
		assert.False(t, denies(b, "new"))
	})
}

func TestUnansweredCheckMeansMaybeWhateverTheTimeout(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		f.built()
		f.cfg.RedisTimeout = time.Hour
		var silent atomic.Bool
		b := f.ready(f.on(redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
			if silent.Load() && mentions(cmds, func(arg string) bool { return arg == f.key("settings") }) {
				<-t.Context().Done()
			}
			send()
			return nil
		})))
		silent.Store(true)
		eventually(t, "the silence is noticed", func() bool { return !b.Ready() })
	})
}

// afterDownload returns a gate that holds the reply to a new instance's first download.
func (f *fleet) afterDownload(pass func(message string) bool) (*bloom.Filter, *gate) {
	g := newGate(f.t)
	var calls atomic.Int64
	return f.on(lossyClient{redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
		send()
		// With one chunk, the status and the download are the first two calls that name it.
		if cmds[0][0] == "EVALSHA" && mentions(cmds, func(arg string) bool { return strings.HasPrefix(arg, f.key("bits:")) }) {
			if calls.Add(1) == 2 {
				g.hold()
			}
		}
		return nil
	}), pass}), g
}

func TestAddDuringADownloadIsKept(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		a, heard := f.built(), make(chan string, 10)
		b, download := f.afterDownload(func(m string) bool { heard <- m; return true })
		<-download.reached
		require.NoError(t, a.Add(t.Context(), "new"))
		require.NoError(t, a.Add(t.Context(), "next"))
		for !strings.HasPrefix(<-heard, "2 ") { // by then the first has been handled
			continue
		}
		download.open()
		f.ready(b)
		assert.False(t, denies(b, "new"))
	})
}

// snapshot returns a function that takes Redis back to the present, in one step.
func (f *fleet) snapshot() (restore func()) {
	chunk := f.chunks()[0]
	bits, header := f.text("GET", chunk), f.text("HGET", f.key("settings"), "header")
	return func() {
		const script = `redis.call('SET', KEYS[2], ARGV[2]); return redis.call('HSET', KEYS[1], 'header', ARGV[1], 'adds', '0')`
		call := f.client.B().Eval().Script(script).Numkeys(2).Key(f.key("settings"), chunk).Arg(header, bits).Build()
		require.NoError(f.t, f.client.Do(f.t.Context(), call).Error())
	}
}

func TestFilterThatWentBackIsGivenUp(t *testing.T) {
	for _, name := range []string{"add", "add, then more", "rebuild"} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, f *fleet) {
				a, restore := f.built(), f.snapshot()
				if name == "rebuild" {
					require.NoError(t, a.Rebuild(t.Context(), keys("lost")))
					f.knows(a, "lost")
				} else {
					require.NoError(t, a.Add(t.Context(), "lost"))
				}
				restore()
				if name == "add, then more" {
					require.NoError(t, a.Add(t.Context(), "makes up the number"))
				}
				eventually(t, "the filter is given up", func() bool { return f.log.count("lost writes") > 0 })
				f.staysUnsure(a)
			})
		})
	}
}

// Writers commit rows and add them, while instances rebuild, lose messages and have
// their chunks evicted. An instance must never deny a row whose Add it has seen return.
func TestNoFalseAbsentInAStorm(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		var (
			mu       sync.Mutex
			table    []string
			messages atomic.Int64
			writers  sync.WaitGroup
			stop     atomic.Bool
		)
		rows := func() []string { mu.Lock(); defer mu.Unlock(); return slices.Clone(table) }
		query := func(yield func(string, error) bool) { keys(rows()...)(yield) }
		var filters []*bloom.Filter
		for i := range 3 {
			f.cfg.Capacity = 20_000 * (i + 1)
			filter := f.on(lossyClient{f.client, func(string) bool { return messages.Add(1)%23 != 0 }})
			filters = append(filters, filter)
			writers.Go(func() {
				for own := []string{}; !stop.Load() && len(own) < 2000; time.Sleep(2 * time.Millisecond) {
					key := strconv.Itoa(i) + "-" + strconv.Itoa(len(own))
					mu.Lock()
					table = append(table, key)
					mu.Unlock()
					own = append(own, key)
					if !assert.NoError(t, filter.Add(t.Context(), key)) || !assert.Empty(t, denied(filter, own)) {
						return
					}
				}
			})
		}
		defer writers.Wait()
		defer stop.Store(true)
		for round := range 9 {
			builder := filters[round%3]
			require.NoError(t, builder.Rebuild(t.Context(), query))
			f.ready(builder)
			if round%4 == 1 {
				f.do("DEL", f.chunks()[0])
			}
		}
		stop.Store(true)
		writers.Wait()
		assert.Empty(t, denied(f.ready(f.instance()), rows()))
		for _, filter := range filters {
			f.knows(filter, rows()...)
		}
	})
}
