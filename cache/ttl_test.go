package cache_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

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
	stale := cache.EntryWith[int](nil, time.Now().Add(-time.Minute).UnixMilli(), "-", "5")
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
			assert.Len(t, entryKeys(t, srv, "cache:"+name), 1, state)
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
			assert.Len(t, entryKeys(t, srv, "cache:"+name), want.keys)
		}
	})
}
