package cache_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// borrowed returns a string over a buffer, as Fiber does, and a function that reuses the buffer.
func borrowed(text string) (s string, reuse func()) {
	buffer := []byte(text)
	return unsafe.String(&buffer[0], len(buffer)), func() { copy(buffer, strings.Repeat("#", len(buffer))) }
}

type shelf struct {
	Shop int
	Name string
}

type shelves = cache.Loader[shelf, string]

func shelfName(key shelf) string { return key.Name }

func TestKeyOutlivesItsBuffer(t *testing.T) {
	t.Parallel()
	_, client := inputMini(t)
	for name, call := range map[string]func(context.Context, *shelves, shelf) error{
		"Get":     func(ctx context.Context, l *shelves, k shelf) error { return errorOf(l.Get(ctx, k)) },
		"Strict":  func(ctx context.Context, l *shelves, k shelf) error { return errorOf(l.Strict().Get(ctx, k)) },
		"GetMany": func(ctx context.Context, l *shelves, k shelf) error { return errorOf(l.GetMany(ctx, []shelf{k})) },
		"Refresh": func(ctx context.Context, l *shelves, k shelf) error { return l.Refresh(ctx, k) },
		"Warm": func(ctx context.Context, l *shelves, k shelf) error {
			return errorOf(l.Warm(ctx, listed(k), cache.WarmOptions{}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			load := newGate(t)
			l := inputLoader(t, client, cache.Config[shelf, string]{
				Name: redistest.Name(t), Key: shelfName,
				Load: func(_ context.Context, key shelf) (string, error) {
					load.pass()
					return "row of " + key.Name, nil
				},
			})
			text, reuse := borrowed("cake")
			ctx, hangUp := context.WithCancel(t.Context())
			go func() {
				<-load.reached
				hangUp()
			}()
			require.ErrorIs(t, call(ctx, l, shelf{Name: text}), context.Canceled)
			reuse()
			load.open()
			assert.Equal(t, "row of cake", inputGet(t, l, shelf{Name: "cake"}))
		})
	}
}

func rowOf(_ context.Context, key string) (string, error) { return "row of " + key, nil }

func TestMemoryAndCheckKeepTheirOwnKeys(t *testing.T) {
	t.Parallel()
	_, client := inputMini(t)
	l := inputLoader(t, client, cache.Config[string, string]{Name: "items", Load: rowOf})
	key, reuse := borrowed("cake")
	inputGet(t, l, key)
	reuse()

	assert.Equal(t, "row of cake", inputGet(t, l, "cake"))
	assert.EqualValues(t, 1, l.Stats().LocalHits)
	report, err := l.Check(t.Context(), 10)
	require.NoError(t, err)
	assert.Equal(t, 1, report.Checked)
}

func TestWarmTakesKeysFromAReusedBuffer(t *testing.T) {
	t.Parallel()
	_, client := inputMini(t)
	l := inputLoader(t, client, cache.Config[string, string]{Name: "items", Load: rowOf})
	_, err := l.Warm(t.Context(), func(yield func(string, error) bool) {
		key, reuse := borrowed("cake")
		yield(key, nil)
		reuse()
	}, cache.WarmOptions{})
	require.NoError(t, err)
	inputGet(t, l, "cake")
	assert.EqualValues(t, 1, l.Stats().Loads)
}

func TestHotKeyIsRenewedUnderItsOwnKey(t *testing.T) {
	t.Parallel()
	_, client := inputMini(t)
	asked := make(chan string, 1000)
	l := inputLoader(t, client, cache.Config[string, string]{
		Name: "items", HotKeys: allHot{}, TTL: 200 * time.Millisecond,
		Load: func(_ context.Context, key string) (string, error) {
			asked <- key
			return "row", nil
		},
	})
	require.Eventually(t, func() bool {
		key, reuse := borrowed("cake")
		defer reuse()
		_, _ = l.Get(t.Context(), key)
		return l.Stats().Refreshes > 0
	}, patience, time.Millisecond)
	for len(asked) > 0 {
		assert.Equal(t, "cake", <-asked)
	}
}

func TestKeyThatPointsToAChangedID(t *testing.T) {
	t.Parallel()
	_, client := inputMini(t)
	l := inputLoader(t, client, cache.Config[*int, int]{
		Name: "items", Key: func(id *int) string { return strconv.Itoa(*id) },
		Load: func(_ context.Context, id *int) (int, error) {
			if *id == 4 {
				*id = 5 // as a caller that gave up might
			}
			return *id, nil
		},
	})
	id := new(1)
	assert.Equal(t, 1, inputGet(t, l, id))
	*id = 2
	assert.Equal(t, 2, inputGet(t, l, id))
	*id = 3
	rows, err := l.GetMany(t.Context(), []*int{id})
	require.NoError(t, err)
	assert.Equal(t, 3, rows[id])
	assert.ErrorContains(t, errorOf(l.Get(t.Context(), new(4))), "was changed")
}

func TestNobodyCanChangeACachedValue(t *testing.T) {
	t.Parallel()
	type tags = map[string][]string
	_, client := inputMini(t)
	text, reuse := borrowed("rye")
	kept, spare := tags{"flour": {text}}, tags{"flour": {"rye"}}
	spoil := func(value tags) { value["flour"][0] = "spoilt" }
	l := inputLoader(t, client, cache.Config[int, tags]{
		Name: "items",
		Load: func(_ context.Context, key int) (tags, error) {
			if key == 2 {
				return nil, errSource
			}
			return kept, nil
		},
		TTLFor:   func(_ int, value tags) time.Duration { spoil(value); return 0 },
		Fallback: func(context.Context, int, error) (tags, error) { return spare, nil },
	})
	inputGet(t, l, 1)
	reuse()
	spoil(kept)
	for range 2 {
		rows, err := l.GetMany(t.Context(), []int{1, 2})
		require.NoError(t, err)
		for _, value := range []tags{rows[1], rows[2], inputGet(t, l, 1), inputGet(t, l, 2)} {
			assert.Equal(t, tags{"flour": {"rye"}}, value)
			spoil(value)
		}
	}
}

func TestSharedValuesAreNotCopied(t *testing.T) {
	t.Parallel()
	_, client := inputMini(t)
	price := new(450)
	cfg := cache.Config[int, *int]{Name: "items", SharedValues: true, Load: inputConstant[int](price, nil)}
	l := inputLoader(t, client, cfg)
	assert.Same(t, price, inputGet(t, l, 1))
	assert.Same(t, price, inputGet(t, l, 1))

	cfg.Clone = func(p *int) *int { return new(*p) }
	inputRefused(t, errorOf(cache.New(client, cfg)), "SharedValues")
}

func TestLoadManyRowsAreMatchedBySpelling(t *testing.T) {
	t.Parallel()
	_, client := inputMini(t)
	l := inputLoader(t, client, cache.Config[string, int]{
		Name: "items", Key: strings.ToLower,
		LoadMany: func(context.Context, []string) (map[string]int, error) {
			return map[string]int{"cake": 450, "Tea": 200}, nil
		},
	})
	assert.Equal(t, 450, inputGet(t, l, "CAKE"))
	rows, err := l.GetMany(t.Context(), []string{"cake", "tea", "TEA", "bun"})
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"cake": 450, "tea": 200, "TEA": 200}, rows)
}
