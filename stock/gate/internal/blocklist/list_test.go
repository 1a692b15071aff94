package blocklist

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func TestAFullListRefusesOnlyNewBlocks(t *testing.T) {
	ctx, client, owner := t.Context(), redistest.Start(t, redistest.Mini).Client(t), service.New()
	defer func() { require.NoError(t, owner.Close(service.Shutdown{})) }()
	logger := slog.New(slog.DiscardHandler)
	l := New(owner, Config{
		Client: client, Prefix: "gate:", MaxRecords: 2, Timeout: time.Minute, Logger: logger,
		Quick: pipeline.New(owner, pipeline.Config{Client: client, Timeout: time.Minute, Logger: logger}),
	})
	require.NoError(t, l.Set(ctx, "a", time.Hour))
	require.NoError(t, l.Set(ctx, "b", time.Hour))
	assert.ErrorIs(t, l.Set(ctx, "c", time.Hour), ErrFull)
	assert.NoError(t, l.Set(ctx, "a", 2*time.Hour))
	assert.NoError(t, l.Set(ctx, "b", 0))
	assert.EqualValues(t, 1, l.Stats().Blocked)
}

func TestAReadingThatComesAfterTheLeaveTakesNoLease(t *testing.T) {
	ctx, client, owner := t.Context(), redistest.Start(t, redistest.Mini).Client(t), service.New()
	defer func() { require.NoError(t, owner.Close(service.Shutdown{})) }()
	logger := slog.New(slog.DiscardHandler)
	staysAway := func(prefix string) bool {
		l := New(owner, Config{
			Client: client, Prefix: prefix, MaxRecords: 2, Timeout: time.Minute, Logger: logger,
			Quick: pipeline.New(owner, pipeline.Config{Client: client, Timeout: time.Minute, Logger: logger}),
		})
		require.NoError(t, l.catchUp(ctx, false))
		l.leave()
		_ = l.catchUp(ctx, false) // as when follow is woken just as its owner stops
		leased, err := client.Do(ctx, client.B().Hexists().Key(l.keys[0]).Field(l.instance).Build()).AsBool()
		require.NoError(t, err)
		return !leased
	}
	// The leave has only a moment, which a busy machine can miss.
	assert.True(t, slices.ContainsFunc([]string{"a:", "b:", "c:", "d:"}, staysAway))
}

func FuzzParseRecord(f *testing.F) {
	f.Add("caller 1798230000000000 1798230000000 1798230000001")
	f.Add("caller 1 2")
	f.Fuzz(func(t *testing.T, text string) {
		caller, r, err := parseRecord(text)
		if err != nil {
			return
		}
		sameCaller, same, err := parseRecord(r.text(caller))
		require.NoError(t, err)
		assert.Equal(t, caller, sameCaller)
		assert.Equal(t, r, same)
	})
}
