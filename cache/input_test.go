package cache_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/redistest"
)

const inputPatience = 30 * time.Second

// inputLoader returns a subscribed Loader that does not give Redis up on a busy machine.
func inputLoader[K comparable, V any](t *testing.T, client rueidis.Client, cfg cache.Config[K, V]) *cache.Loader[K, V] {
	t.Helper()
	cfg.RedisTimeout, cfg.LoadTimeout = inputPatience, inputPatience
	l, err := cache.New(client, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	require.Eventually(t, func() bool { return l.Stats().Subscribed }, inputPatience, time.Millisecond)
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
	before := srv.Keys(t, "")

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

	assert.Equal(t, before, srv.Keys(t, ""))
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
	assert.Equal(t, []string{"cache:items:1", "cache:items:2"}, srv.Keys(t, ""))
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
		assert.Empty(t, srv.Keys(t, "cache:"+name+":"))
	})
}

type (
	inputID    uint8
	inputSKU   string
	inputColor int
	inputPair  struct{ shop, item int }
)

var errInputColor = errors.New("no such color")

// MarshalText is ignored on a string type, as encoding/json ignores it for map keys.
func (inputSKU) MarshalText() ([]byte, error) { return []byte("ignored"), nil }

func (c inputColor) MarshalText() ([]byte, error) {
	if c != 1 {
		return nil, errInputColor
	}
	return []byte("red"), nil
}

func TestKeySpelling(t *testing.T) {
	srv, client := inputMini(t)
	addr := netip.MustParseAddr("::1")
	inputSpells(t, srv, client, "a b", nil, "a b")
	inputSpells(t, srv, client, inputSKU("rye"), nil, "rye")
	inputSpells(t, srv, client, int64(math.MinInt64), nil, "-9223372036854775808")
	inputSpells(t, srv, client, uint64(math.MaxUint64), nil, "18446744073709551615")
	inputSpells(t, srv, client, inputID(7), nil, "7")
	inputSpells(t, srv, client, addr, nil, "::1")
	inputSpells(t, srv, client, 255, func(n int) string { return strconv.FormatInt(int64(n), 16) }, "ff")
	inputSpells(t, srv, client, inputPair{1, 2}, func(p inputPair) string { return fmt.Sprint(p) }, "%7B1 2}")

	_, err := inputSpells(t, srv, client, inputColor(1), nil, "red").Get(t.Context(), 2)
	inputRefused(t, err, "MarshalText")
	assert.ErrorIs(t, err, errInputColor)
	_, err = inputSpells(t, srv, client, &addr, nil, "::1").Get(t.Context(), nil)
	inputRefused(t, err, "the key is nil")

	inputCannotSpell[inputPair](t, client, "cache_test.inputPair")
	inputCannotSpell[*int](t, client, "*int")
	inputCannotSpell[[16]byte](t, client, "[16]uint8")
	inputCannotSpell[bool](t, client, "bool")
	inputCannotSpell[any](t, client, "interface {}")
}

func inputSpells[K comparable](t *testing.T, srv *redistest.Server, client rueidis.Client, key K, spell func(K) string, want string) *cache.Loader[K, int] {
	t.Helper()
	name := redistest.Name(t)
	l := inputLoader(t, client, cache.Config[K, int]{Name: name, Key: spell, Load: inputConstant[K](1, nil)})
	inputGet(t, l, key)
	assert.Equal(t, []string{"cache:" + name + ":" + want}, srv.Keys(t, "cache:"+name))
	return l
}

func inputCannotSpell[K comparable](t *testing.T, client rueidis.Client, typeName string) {
	t.Helper()
	_, err := cache.New(client, cache.Config[K, int]{Name: "items", Load: inputConstant[K](1, nil)})
	inputRefused(t, err, "the key type "+typeName+" has no default spelling; set Key")
}

func TestOddKeysDoNotCollide(t *testing.T) {
	keys := []string{
		"", " ", "a", "a ", "a b", "a\n", "a\r\nb", "a\x00", "a:", ":a", "events",
		"{", "}", "{}", "{0}", "{a}", "{a}1", "%7Ba}", "%7ba}", "%", "%25", "%2525", "%s",
		"*", "?", "[a]", `\`, `\*`, `'"`, "\xff", "\xfe", "\ufffd", "é", "e\u0301",
	}
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		client, base := srv.Client(t), redistest.Name(t)
		open := func(name string) *cache.Loader[string, string] {
			return inputLoader(t, client, cache.Config[string, string]{
				Name: name, Codec: inputCodec{},
				Load: func(_ context.Context, key string) (string, error) { return name + "/" + key, nil },
			})
		}
		names := []string{base + ".a", base + ".a", base + ".ab", base + "-a"}
		var loaders []*cache.Loader[string, string]
		for _, name := range names {
			l := open(name)
			values, err := l.GetMany(t.Context(), keys)
			require.NoError(t, err)
			for _, key := range keys {
				assert.Equal(t, name+"/"+key, values[key])
			}
			loaders = append(loaders, l)
		}
		assert.Zero(t, loaders[1].Stats().Loads, "the second instance finds them all in Redis")
		stored := func(i int) []string { return srv.Keys(t, "cache:"+names[i]+":") }
		assert.Len(t, stored(0), len(keys))
		assert.NotContains(t, strings.Join(stored(0), ""), "{", "a hash tag would pick the slot")

		require.NoError(t, loaders[0].Invalidate(t.Context(), "*", "?", "[a]"))
		assert.Len(t, stored(0), len(keys)-3)
		require.NoError(t, loaders[0].Clear(t.Context()))
		assert.Empty(t, stored(0))
		assert.Len(t, stored(2), len(keys))
		assert.Len(t, stored(3), len(keys))
	})
}

func TestZeroValuesAreValues(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		client := srv.Client(t)
		inputCaches[*inputPair](t, client, nil, nil)
		inputCaches[[]int](t, client, nil, nil)
		inputCaches(t, client, "", nil)
		inputCaches(t, client, 0, nil)
		inputCaches[string](t, client, "", inputCodec{})
		inputCaches[string](t, client, "v1 A 0 w lease\n\x00\xff", inputCodec{})
	})
}

// inputCaches follows a value through a load, memory, Redis, a batch and a Write.
func inputCaches[V any](t *testing.T, client rueidis.Client, value V, codec cache.Codec[V]) {
	t.Helper()
	l := inputLoader(t, client, cache.Config[int, V]{
		Name: redistest.Name(t), Codec: codec, Load: inputConstant[int](value, nil),
		LoadMany: func(context.Context, []int) (map[int]V, error) { return map[int]V{1: value}, nil },
	})
	require.NoError(t, l.Write(t.Context(), 3, func(context.Context) (V, error) { return value, nil }))
	for range 2 {
		assert.Equal(t, value, inputGet(t, l, 0))
	}
	for _, getMany := range []func(context.Context, []int) (map[int]V, error){l.GetMany, l.GetMany, l.Strict().GetMany} {
		values, err := getMany(t.Context(), []int{0, 1, 2, 3})
		require.NoError(t, err)
		assert.Equal(t, map[int]V{0: value, 1: value, 3: value}, values)
	}
	assert.EqualValues(t, 2, l.Stats().Loads)
}

func inputTTL(t *testing.T, client rueidis.Client, name string, key int) time.Duration {
	t.Helper()
	millis, err := client.Do(t.Context(), client.B().Pttl().Key("cache:"+name+":"+strconv.Itoa(key)).Build()).AsInt64()
	assert.NoError(t, err)
	return time.Duration(millis) * time.Millisecond
}

// inputPlant stores text as key 1, with no TTL.
func inputPlant(t *testing.T, client rueidis.Client, name, text string) {
	t.Helper()
	require.NoError(t, client.Do(t.Context(), client.B().Set().Key("cache:"+name+":1").Value(text).Build()).Error())
}

func TestEveryWrittenKeyHasATTL(t *testing.T) {
	stale := fmt.Sprintf("v1 - 0 - value %d 0 json -\n5", time.Now().Add(-time.Minute).UnixMilli())
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		client := srv.Client(t)
		for state, c := range map[string]struct {
			planted string
			write   bool
			err     error
			kept    time.Duration // at most
		}{
			"value":          {kept: 2 * time.Hour},
			"absent":         {err: cache.ErrNotFound, kept: time.Minute},
			"written":        {write: true, kept: 2 * time.Hour},
			"repaired":       {planted: "rubbish", kept: 2 * time.Hour},
			"endless lease":  {planted: "v1 A 0 - lease\n", kept: 2 * time.Hour},
			"refreshed":      {planted: stale, kept: 2 * time.Hour},
			"refresh failed": {planted: stale, err: errors.New("down"), kept: 2 * time.Hour},
		} {
			name, entered := redistest.Name(t), make(chan struct{})
			source := func(context.Context) (int, error) {
				defer close(entered)
				assert.Positive(t, inputTTL(t, client, name, 1), "%s: under the lease", state)
				return 1, c.err
			}
			l := inputLoader(t, client, cache.Config[int, int]{
				Name: name, TTL: time.Hour, StaleWhileRevalidate: time.Hour, Jitter: -1,
				Load: func(ctx context.Context, _ int) (int, error) { return source(ctx) },
			})
			if c.planted != "" {
				inputPlant(t, client, name, c.planted)
			}
			if c.write {
				require.NoError(t, l.Write(t.Context(), 1, source))
			} else if _, err := l.Get(t.Context(), 1); c.planted != stale {
				require.ErrorIs(t, err, c.err)
			}
			<-entered
			require.NoError(t, l.Close()) // waits for a refresh

			ttl := inputTTL(t, client, name, 1)
			assert.Positive(t, ttl, state)
			assert.LessOrEqual(t, ttl, c.kept, state)
			assert.Len(t, srv.Keys(t, "cache:"+name), 1, state)
		}
	})
}

func TestTTLSurvivesWaitersAndRenewals(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		client, name := srv.Client(t), redistest.Name(t)
		entered, release := make(chan struct{}, 2), make(chan struct{})
		cfg := cache.Config[int, int]{Name: name, Load: func(context.Context, int) (int, error) {
			entered <- struct{}{}
			<-release
			return 1, nil
		}}
		holder, waiter := inputLoader(t, client, cfg), inputLoader(t, client, cfg)
		var readers sync.WaitGroup
		defer readers.Wait()
		defer close(release)
		readers.Go(func() { _, _ = holder.Get(t.Context(), 1) })
		<-entered
		readers.Go(func() { _, _ = waiter.Get(t.Context(), 1) })

		var waited, renewed bool
		for last, began := time.Hour, time.Now(); !waited || !renewed; time.Sleep(5 * time.Millisecond) {
			require.Less(t, time.Since(began), inputPatience)
			raw, _ := client.Do(t.Context(), client.B().Get().Key("cache:"+name+":1").Build()).ToString()
			ttl := inputTTL(t, client, name, 1)
			require.Positive(t, ttl)
			waited, renewed, last = strings.HasSuffix(raw, " w lease\n"), renewed || ttl > last, ttl
		}
	})
}

func TestJitterSpreadsExpiriesWithinItsRange(t *testing.T) {
	_, client := inputMini(t)
	const ttl = 1000 * time.Hour // beside which the test's own duration is nothing
	for jitter, spread := range map[float64]float64{0: 0.1, 0.5: 0.5, -1: 0} {
		name, keys := redistest.Name(t), inputRange(100)
		l := inputLoader(t, client, cache.Config[int, int]{Name: name, LoadMany: inputSame, TTL: ttl, Jitter: jitter})
		_, err := l.GetMany(t.Context(), keys)
		require.NoError(t, err)
		var offsets []float64
		for _, key := range keys {
			offsets = append(offsets, float64(inputTTL(t, client, name, key))/float64(ttl)-1)
		}
		// Each extreme lies in the outer half of its side, but for one run in 10^12.
		assert.InDelta(t, -0.75*spread, slices.Min(offsets), 0.25*spread+1e-4, "Jitter %v", jitter)
		assert.InDelta(t, 0.75*spread, slices.Max(offsets), 0.25*spread+1e-4, "Jitter %v", jitter)
	}
}

func TestNegativeNotFoundTTLRemembersNothing(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		for ttl, want := range map[time.Duration]struct{ loads, keys int }{0: {1, 1}, -1: {3, 0}} {
			name := redistest.Name(t)
			l := inputLoader(t, srv.Client(t), cache.Config[int, int]{
				Name: name, NotFoundTTL: ttl, Load: inputConstant[int](0, fmt.Errorf("row 1: %w", cache.ErrNotFound)),
			})
			for range 3 {
				_, err := l.Get(t.Context(), 1)
				assert.ErrorIs(t, err, cache.ErrNotFound)
			}
			assert.EqualValues(t, want.loads, l.Stats().Loads)
			assert.Len(t, srv.Keys(t, "cache:"+name), want.keys)
		}
	})
}

func TestEntryOfAnotherCodecIsAMiss(t *testing.T) {
	_, client := inputMini(t)
	read := func(codec cache.Codec[string], inSource string) string {
		l := inputLoader(t, client, cache.Config[int, string]{Name: "items", Codec: codec, Load: inputConstant[int](inSource, nil)})
		defer func() { assert.Zero(t, l.Stats().DecodeErrors) }()
		return inputGet(t, l, 1)
	}
	assert.Equal(t, "a", read(nil, "a"))
	assert.Equal(t, "b", read(inputNamedCodec{name: "raw"}, "b"))
	assert.Equal(t, "b", read(inputNamedCodec{name: "raw"}, "unread"))
	assert.Equal(t, "c", read(inputNamedCodec{name: "raw2"}, "c"))
	assert.Equal(t, "d", read(inputCodec{}, "d"))
	assert.Equal(t, "d", read(inputCodec{}, "unread"))
	assert.Equal(t, "e", read(nil, "e"))
}

func TestNoValueInLogsOrErrors(t *testing.T) {
	const secret = "card-4111"
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer file.Close()
	logger := slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: slog.LevelDebug}))
	client, link := redistest.Start(t, redistest.Mini).Link(t)

	type account struct {
		Card    string
		Updates chan int
	}
	_, unencodable := inputLoader(t, client, cache.Config[int, account]{
		Name: "accounts", Logger: logger, Load: inputConstant[int](account{Card: secret}, nil),
	}).Get(t.Context(), 1)
	require.ErrorContains(t, unencodable, "encoding a value of accounts")

	l := inputLoader(t, client, cache.Config[int, string]{
		Name: "cards", Logger: logger, Codec: inputCodec{}, Load: inputConstant[int](secret, nil),
	})
	inputPlant(t, client, "cards", "v1 - 0 - value 9999999999999 0 - -\nbroken "+secret)
	assert.Equal(t, secret, inputGet(t, l, 1))

	link.Cut()
	pending := l.Write(t.Context(), 1, func(context.Context) (string, error) { return secret, nil })
	require.ErrorIs(t, pending, cache.ErrPending)
	logged := func() string {
		text, _ := os.ReadFile(file.Name())
		return string(text)
	}
	require.Eventually(t, func() bool { return strings.Contains(logged(), "invalidations are pending") }, inputPatience, time.Millisecond)
	link.Restore()
	require.Eventually(t, func() bool { return l.Stats().PendingInvalidations == 0 }, inputPatience, time.Millisecond)

	assert.Contains(t, logged(), "cannot be decoded")
	assert.NotContains(t, fmt.Sprint(logged(), unencodable, pending), secret)
}

func TestMissingKeysDoNotOutgrowLocalSize(t *testing.T) {
	_, client := inputMini(t)
	for size, most := range map[int]int64{20: 20, -1: 0} {
		l := inputLoader(t, client, cache.Config[int, int]{
			Name: "items", LocalSize: size,
			LoadMany: func(context.Context, []int) (map[int]int, error) { return nil, nil },
		})
		values, err := l.GetMany(t.Context(), inputRange(500))
		require.NoError(t, err)
		assert.Empty(t, values)
		// Eviction runs behind, and a read sets it going.
		assert.Eventually(t, func() bool {
			_, _ = l.Get(t.Context(), 0)
			entries := l.Stats().LocalEntries
			return entries <= most && entries >= min(most, 1)
		}, inputPatience, time.Millisecond, "LocalSize %d", size)
	}
}

func TestLocalHitDoesNotAllocate(t *testing.T) {
	_, client := inputMini(t)
	for _, err := range []error{nil, cache.ErrNotFound} {
		l := inputLoader(t, client, cache.Config[string, [8]int]{Name: redistest.Name(t), Load: inputConstant[string]([8]int{1}, err)})
		ctx := t.Context()
		// The count covers all goroutines and is rounded down, so many runs drown the heartbeats.
		const runs = 100_000
		assert.Zero(t, testing.AllocsPerRun(runs, func() { _, _ = l.Get(ctx, "{rye}") }))
		assert.Greater(t, l.Stats().LocalHits, int64(runs/2))
	}
}
