package cache_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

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
	accounts := inputLoader(t, client, cache.Config[int, account]{
		Name: "accounts", Logger: logger, Load: inputConstant[int](account{Card: secret}, nil),
	})
	assert.Equal(t, secret, inputGet(t, accounts, 1).Card)

	l := inputLoader(t, client, cache.Config[int, string]{
		Name: "cards", Logger: logger, Codec: inputCodec{}, Load: inputConstant[int](secret, nil),
	})
	inputPlant(t, client, "cards", cache.EntryWith[string](inputCodec{}, year2100, "-", "broken "+secret))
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
	assert.NotContains(t, fmt.Sprint(logged(), pending), secret)
}

func TestMissingKeysDoNotOutgrowLocalSize(t *testing.T) {
	_, client := inputMini(t)
	for size, most := range map[int]int64{20: 20, -1: 0} {
		l := inputLoader(t, client, cache.Config[int, int]{
			Name: "items", LocalSize: size,
			LoadMany: func(context.Context, []int) (map[int]int, error) { return nil, nil },
		})
		values, err := l.GetMany(t.Context(), inputRange(100))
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
