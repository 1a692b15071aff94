package cache_test

import (
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/hotkey"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestFeatureRefusalsNameTheField(t *testing.T) {
	t.Parallel()
	_, client := inputMini(t)
	for cause, cfg := range map[string]config{
		"CompressAbove is 268435457":       {CompressAbove: 256<<20 + 1},
		"MaxValueSize is -1":               {MaxValueSize: -1},
		"MaxValueSize is 268435457":        {MaxValueSize: 256<<20 + 1},
		"InvalidateAgain is -1s":           {InvalidateAgain: -time.Second},
		"InvalidateAgain is 5ns":           {InvalidateAgain: 5},
		"LocalBytes is -1":                 {LocalBytes: -1},
		"LocalSize and LocalBytes":         {LocalSize: 10, LocalBytes: 1000},
		"the local level has one bound":    {LocalSize: -1, LocalBytes: 1000},
		"LocalHotOnly needs HotKeys":       {LocalHotOnly: true},
		"a LocalSize that is not negative": {LocalHotOnly: true, HotKeys: &hotRow{}, LocalSize: -1},
		"Filter is a nil pointer":          {Filter: (*bloom.Filter)(nil)},
		"HotKeys is a nil pointer":         {HotKeys: (*hotkey.Detector)(nil)},
	} {
		cfg.Name, cfg.Load = "items", inputConstant[int]("", nil)
		_, err := cache.New(client, cfg)
		inputRefused(t, err, cause)
	}
	_, err := cache.NewInvalidator(client, cache.InvalidatorConfig{})
	inputRefused(t, err, "Name is required")
}

func TestFeatureCallsRefuseBadArgumentsAndClosedLoader(t *testing.T) {
	t.Parallel()
	f := newFixture(t, redistest.Start(t, redistest.Mini))
	a, ctx := f.instance(), t.Context()
	keep := func(every time.Duration, keys iter.Seq2[int, error], rate int) error {
		return f.keepWarm(a, every, keys, cache.WarmOptions{Rate: rate}).failure()
	}
	for cause, err := range map[string]error{
		"the prefix is empty":           a.InvalidatePrefix(ctx, ""),
		"the prefix has 1025 bytes":     a.InvalidatePrefix(ctx, strings.Repeat("x", 1025)),
		"the batch has 100001 keys":     a.Refresh(ctx, inputRange(100_001)...),
		"the sample has 0 keys":         errorOf(a.Check(ctx, 0)),
		"the sample has 4097 keys":      errorOf(a.Check(ctx, 4097)),
		"the TTL is 60ns":               errorOf(a.SetTTL(ctx, 1, 60)),
		"the iterator of keys is nil":   errorOf(a.Warm(ctx, nil, cache.WarmOptions{})),
		"Rate is -1":                    keep(time.Minute, listed(1), -1),
		"the interval is 0s":            keep(0, listed(1), 0),
		"below the shortest TTL, 27m0s": keep(28*time.Minute, listed(1), 0),
	} {
		inputRefused(t, err, cause)
	}

	require.NoError(t, a.Close())
	for i, err := range []error{
		a.InvalidatePrefix(ctx, "1"), a.Refresh(ctx, 1), f.warm(a, 1).failure(), keep(time.Minute, listed(1), 0),
		errorOf(a.Check(ctx, 1)), errorOf(a.Inspect(ctx, 1)), errorOf(a.SetTTL(ctx, 1, time.Hour)),
	} {
		assert.ErrorIs(t, err, cache.ErrClosed, i)
	}
	assert.Zero(t, f.db.loads(1))
}

func errorOf[T any](_ T, err error) error { return err }
