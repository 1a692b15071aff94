package cache_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const inputPatience = 30 * time.Second

// inputLoader returns a subscribed Loader that does not give Redis up on a busy machine.
func inputLoader[K comparable, V any](t *testing.T, client rueidis.Client, cfg cache.Config[K, V]) *cache.Loader[K, V] {
	t.Helper()
	cfg.RedisTimeout, cfg.LoadTimeout = inputPatience, inputPatience
	l, err := cache.New(client, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	require.Eventually(t, func() bool { return l.Stats().Subscribed && cache.Enrolled(l) }, inputPatience, time.Millisecond)
	return l
}

// inputMini serves the tests in which the kind of server plays no part.
func inputMini(t *testing.T) (*redistest.Server, rueidis.Client) {
	srv := redistest.Start(t, redistest.Mini)
	return srv, srv.Client(t)
}

func inputConstant[K comparable, V any](value V, err error) func(context.Context, K) (V, error) {
	return func(context.Context, K) (V, error) { return value, err }
}

func inputGet[K comparable, V any](t *testing.T, l *cache.Loader[K, V], key K) V {
	t.Helper()
	value, err := l.Get(t.Context(), key)
	require.NoError(t, err)
	return value
}

func inputRefused(t *testing.T, err error, cause string) {
	t.Helper()
	assert.ErrorIs(t, err, cache.ErrInvalid)
	assert.ErrorContains(t, err, cause)
}

func inputRange(n int) []int {
	keys := make([]int, n)
	for i := range keys {
		keys[i] = i
	}
	return keys
}

func inputSame(_ context.Context, keys []int) (map[int]int, error) {
	values := map[int]int{}
	for _, key := range keys {
		values[key] = key
	}
	return values, nil
}

// inputCodec stores text as it is. Its errors quote their input, as real codecs' do.
type inputCodec struct{}

func (inputCodec) Marshal(value string) ([]byte, error) { return []byte(value), nil }

func (inputCodec) Unmarshal(data []byte) (string, error) {
	if strings.HasPrefix(string(data), "broken") {
		return "", fmt.Errorf("cannot read %q", data)
	}
	return string(data), nil
}

type inputNamedCodec struct {
	inputCodec
	name string
}

func (c inputNamedCodec) Name() string { return c.name }

func TestConfigRefusalsNameTheField(t *testing.T) {
	type config = cache.Config[int, string]
	_, client := inputMini(t)
	load := inputConstant[int]("", nil)
	for cause, cfg := range map[string]config{
		"Schema is -1":                {Schema: -1},
		": TTL is -1s":                {TTL: -time.Second},
		": TTL is 30ns":               {TTL: 30},
		": TTL is 2562047h":           {TTL: math.MaxInt64},
		"NotFoundTTL is 60ns":         {NotFoundTTL: 60},
		"Jitter is 1;":                {Jitter: 1},
		"Jitter is NaN":               {Jitter: math.NaN()},
		"StaleWhileRevalidate is -1s": {StaleWhileRevalidate: -time.Second},
		"StaleIfError is -1s":         {StaleIfError: -time.Second},
		"LoadTimeout is -1s":          {LoadTimeout: -time.Second},
		"RedisTimeout is 500ns":       {RedisTimeout: 500},
		"MaxLoads is -1":              {MaxLoads: -1},
		"MaxLoads is 1000001":         {MaxLoads: 1_000_001},
		"LocalSize is 1000000001":     {LocalSize: 1_000_000_001},
		"LocalTTL is -1s":             {LocalTTL: -time.Second},
		"LocalTTL is set":             {LocalSize: -1, LocalTTL: time.Second},
		`Codec's name "two words"`:    {Codec: inputNamedCodec{name: "two words"}},
		"Codec's name is required":    {Codec: inputNamedCodec{}},
	} {
		cfg.Name, cfg.Load = "items", load
		l, err := cache.New(client, cfg)
		inputRefused(t, err, cause)
		assert.Nil(t, l)
	}
	for _, name := range []string{"", "a:b", "a*", "{a}", strings.Repeat("n", 129)} {
		_, err := cache.New(client, config{Name: name, Load: load})
		inputRefused(t, err, "Name")
	}
	_, err := cache.New(nil, config{Name: "items", Load: load})
	inputRefused(t, err, "client is nil")

	_, err = cache.New(client, cache.Config[float64, string]{MaxLoads: -1})
	for _, cause := range []string{"Name", "Load and LoadMany", "MaxLoads", "float64 has no default spelling; set Key"} {
		inputRefused(t, err, cause)
	}
}

func TestLongKeyIsRefusedAndChangesNothing(t *testing.T) {
	srv, client := inputMini(t)
	l := inputLoader(t, client, cache.Config[string, int]{Name: "items", Load: inputConstant[string](1, nil)})
	// The limit counts the key's own bytes, not its escaped ones.
	longest, long := strings.Repeat("{", 1024), strings.Repeat("é", 512)+"x"
	assert.Equal(t, 1, inputGet(t, l, longest))
	before := entryKeys(t, srv, "")

	_, get := l.Get(t.Context(), long)
	_, strict := l.Strict().Get(t.Context(), long)
	_, many := l.GetMany(t.Context(), []string{"new", long})
	_, strictMany := l.Strict().GetMany(t.Context(), []string{"new", long})
	invalidate := l.Invalidate(t.Context(), longest, long)
	write := l.Write(t.Context(), long, func(context.Context) (int, error) {
		t.Error("the commit ran")
		return 0, nil
	})
	for _, err := range []error{get, strict, many, strictMany, invalidate, write} {
		inputRefused(t, err, "the key has 1025 bytes; the limit is 1024")
	}
	assert.ErrorContains(t, many, "index 1")
	assert.ErrorContains(t, invalidate, "index 1")
	inputRefused(t, l.Write(t.Context(), longest, nil), "commit function is nil")

	assert.Equal(t, before, entryKeys(t, srv, ""))
	assert.EqualValues(t, 1, l.Stats().Loads)
}

func TestBatchLimits(t *testing.T) {
	srv, client := inputMini(t)
	l := inputLoader(t, client, cache.Config[int, int]{Name: "items", LoadMany: inputSame})

	values, err := l.GetMany(t.Context(), nil)
	require.NoError(t, err)
	assert.Empty(t, values)
	assert.NoError(t, l.Invalidate(t.Context()))

	values, err = l.GetMany(t.Context(), slices.Repeat([]int{1, 2}, 50_000))
	require.NoError(t, err)
	assert.Equal(t, map[int]int{1: 1, 2: 2}, values)

	tooMany := inputRange(100_001)
	_, many := l.GetMany(t.Context(), tooMany)
	_, strict := l.Strict().GetMany(t.Context(), tooMany)
	for _, err := range []error{many, strict, l.Invalidate(t.Context(), tooMany...)} {
		inputRefused(t, err, "the batch has 100001 keys; the limit is 100000")
	}
	assert.Equal(t, []string{"cache:items:1", "cache:items:2"}, entryKeys(t, srv, ""))
}

func TestBigBatchesGoInBoundedChunks(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		client := redistest.Tap(srv.Client(t), func(_ context.Context, cmds [][]string, send func()) error {
			assert.LessOrEqual(t, len(cmds), 250)
			send()
			return nil
		})
		name, keys := redistest.Name(t), inputRange(600)
		var loaded atomic.Int64
		l := inputLoader(t, client, cache.Config[int, int]{
			Name: name,
			LoadMany: func(ctx context.Context, keys []int) (map[int]int, error) {
				assert.LessOrEqual(t, len(keys), 250)
				loaded.Add(int64(len(keys)))
				return inputSame(ctx, keys)
			},
		})
		want, _ := inputSame(t.Context(), keys)
		got, err := l.GetMany(t.Context(), keys)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.EqualValues(t, 600, loaded.Load())
		assert.EqualValues(t, 3, l.Stats().Loads)

		require.NoError(t, l.Invalidate(t.Context(), keys...))
		assert.Empty(t, entryKeys(t, srv, "cache:"+name+":"))
	})
}
