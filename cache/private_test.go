package cache_test

import (
	"context"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/msgpack"
)

// sealed is a value that JSON and msgpack both empty.
type sealed struct{ Price struct{ text string } }

type sealedConfig = cache.Config[int, sealed]

func seal(text string) (s sealed) {
	s.Price.text = text
	return s
}

// viewed returns an instance that caches the fixture's rows as values of another type.
func viewed[V any](f *fixture, cfg cache.Config[int, V], view func(string) V) *cache.Loader[int, V] {
	cfg.Name = f.name
	cfg.Load = func(ctx context.Context, key int) (V, error) {
		text, err := f.db.load(ctx, key)
		return view(text), err
	}
	return inputLoader(f.T, f.client, cfg)
}

func unsealed(get func(context.Context, int) (sealed, error)) getFunc {
	return func(ctx context.Context, key int) (string, error) {
		value, err := get(ctx, key)
		return value.Price.text, err
	}
}

func TestValueThatItsCodecWouldChange(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]sealedConfig{
		"json":           {},
		"msgpack":        {Codec: msgpack.Codec[sealed]{}},
		"no local level": {LocalSize: -1},
		"hot only":       {LocalHotOnly: true, HotKeys: &hotRow{}, Key: func(int) string { return "cold" }},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(f *fixture) {
				cfg, logs := cfg, &journal{level: slog.LevelWarn}
				b := viewed(f, cfg, seal)
				cfg.Logger = slog.New(logs.handler())
				a := viewed(f, cfg, seal)
				readAll := func(want string) {
					for range 3 {
						for _, l := range []*cache.Loader[int, sealed]{a, b} {
							f.expect(unsealed(l.Strict().Get), 1, want)
							f.await(want, func() bool { return f.get(unsealed(l.Get), 1).value() == want })
						}
					}
				}
				readAll("v1")
				assert.Equal(f, 2, f.db.loads(1), "one load for each instance")

				f.db.set(1, "v2")
				require.NoError(f, b.Invalidate(f.Context(), 1))
				readAll("v2")
				require.NoError(f, b.Write(f.Context(), 1, func(context.Context) (sealed, error) {
					f.db.set(1, "v3")
					return seal("v3"), nil
				}))
				readAll("v3")
				assert.Equal(f, 6, f.db.loads(1))
				assert.EqualValues(f, 3, a.Stats().MemoryOnly)

				f.db.set(1, "v4")
				require.NoError(f, b.Refresh(f.Context(), 1))
				readAll("v4")
				require.Len(f, logs.all(), 1)
				assert.Contains(f, logs.all()[0].text, "does not keep Price")
			})
		})
	}
}

func TestWaiterLoadsAMemoryOnlyValueForItself(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := viewed(f, sealedConfig{}, seal), viewed(f, sealedConfig{}, seal)
		holder, load := f.pausedGet(unsealed(a.Get), 1)
		waiter := f.get(unsealed(b.Get), 1)
		f.awaitWaiter()
		load.open()
		assert.Equal(f, "v1", holder.value())
		assert.Equal(f, "v1", waiter.value())
		assert.Equal(f, 2, f.db.loads(1))
	})
}

func TestInvalidationBeatsALoadBesideTheEntry(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := viewed(f, sealedConfig{}, seal), viewed(f, sealedConfig{}, seal)
		f.expect(unsealed(a.Get), 1, "v1")
		slow, load := f.pausedGet(unsealed(b.Get), 1)
		f.db.set(1, "v2")
		require.NoError(f, a.Invalidate(f.Context(), 1))
		f.expect(unsealed(a.Get), 1, "v2")
		load.open()
		slow.value()
		f.expect(unsealed(b.Strict().Get), 1, "v2")
	})
}

func TestMemoryOnlyValueIsWarmedAndServedStale(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := viewed(f, sealedConfig{}, seal)
		for _, want := range []cache.Warmed{{Loaded: 1}, {Skipped: 1}} {
			warmed, err := a.Warm(f.Context(), listed(1), cache.WarmOptions{})
			require.NoError(f, err)
			assert.Equal(f, want, warmed)
		}

		require.NoError(f, a.Invalidate(f.Context(), 1))
		brief := viewed(f, sealedConfig{TTL: time.Millisecond, StaleIfError: time.Hour}, seal)
		f.expect(unsealed(brief.Get), 1, "v1")
		f.db.fail(errSource)
		f.await("a stale hit", func() bool {
			f.expect(unsealed(brief.Get), 1, "v1")
			return brief.Stats().StaleHits > 0
		})
	})
}

func TestCheckSeesWhatTheCodecHides(t *testing.T) {
	t.Parallel()
	srv, _ := inputMini(t)
	f := newFixture(t, srv)
	a := viewed(f, sealedConfig{}, seal)
	f.db.set(2, "v1")
	f.expect(unsealed(a.Get), 1, "v1")
	f.expect(unsealed(a.Get), 2, "v1")
	f.db.set(2, "unannounced")
	report, err := a.Check(f.Context(), 10)
	require.NoError(f, err)
	assert.Equal(f, cache.CheckReport[int]{Checked: 2, Differed: []int{2}}, report)
}

func TestNaNIsServed(t *testing.T) {
	t.Parallel()
	_, client := inputMini(t)
	l := inputLoader(t, client, cache.Config[int, float64]{Name: "ratings", Load: inputConstant[int](math.NaN(), nil)})
	for range 50 {
		assert.True(t, math.IsNaN(inputGet(t, l, 1)))
	}
	assert.EqualValues(t, 1, l.Stats().Loads)
}

func TestTwoShapesShareInvalidationsAndDoNotFight(t *testing.T) {
	type (
		before struct{ Price string }
		after  struct{ Cents string }
	)
	everywhere(t, func(f *fixture) {
		old := viewed(f, cache.Config[int, before]{LocalSize: -1}, func(text string) before { return before{text} })
		next := viewed(f, cache.Config[int, after]{LocalSize: -1}, func(text string) after { return after{text} })
		for _, text := range []string{"v1", "v2"} {
			f.db.set(1, text)
			require.NoError(f, old.Invalidate(f.Context(), 1))
			for range 10 {
				assert.Equal(f, before{text}, inputGet(f.T, old, 1))
				assert.Equal(f, after{text}, inputGet(f.T, next, 1))
			}
		}
		assert.Equal(f, 4+2, f.db.loads(1), "each replaces the other's entry once, and from then on loads once for each change")
	})
}

func TestEntryWithoutAShapeIsReplaced(t *testing.T) {
	everywhere(t, func(f *fixture) {
		require.NoError(f, f.redis("SET", 1, "v1 - 0 - value 4102444800000 0 json -\n\"of any shape\"").Error())
		f.expect(f.instance().Get, 1, "v1")
		assert.NotContains(f, f.entry(1), " 0 json ", "a release that knows no shapes must take it for a miss")
	})
}

func TestCodecsWithoutNamesAreToldApart(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.plant(panickyCodec{}, "-", "another codec's")
		f.expect(f.instance(func(c *config) { c.Codec = inputCodec{} }).Get, 1, "v1")
	})
}
