package hotkey

import (
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func rankingOf(t *testing.T, d *Detector, n int) []Entry {
	t.Helper()
	entries, err := d.Ranking(t.Context(), n)
	require.NoError(t, err)
	return entries
}

func TestRankingOutlastsItsInstances(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		cfg := fleetConfig(t)
		cfg.RankingHalfLife = 1000 * time.Hour
		old, want := open(t, srv.Client(t), cfg), []Entry{{"a", 30}, {"b", 20}, {"c", 10}}
		assert.Empty(t, rankingOf(t, old, 5))
		for _, e := range want {
			hit(old, e.Key, int(e.Count))
		}
		eventually(t, "ranked", func() bool {
			entries, _ := old.Ranking(t.Context(), 5)
			return assert.ObjectsAreEqual(want, entries)
		})
		require.NoError(t, old.Close())

		fresh := open(t, srv.Client(t), cfg)
		assert.Equal(t, want, rankingOf(t, fresh, math.MaxInt))
		assert.Equal(t, want[:2], rankingOf(t, fresh, 2))
		assert.Empty(t, rankingOf(t, fresh, 0))
		assert.Empty(t, rankingOf(t, open(t, srv.Client(t), fleetConfig(t)), 5), "another Name")
	})
}

func TestRankingHalvesAndKeepsTheBestWindow(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		f, now := byHand(t, srv, redistest.Name(t))
		client := srv.Client(t)
		reader := open(t, client, *f.cfg)
		require.NoError(t, f.report(t.Context(), countedSlice{now - 3, []Entry{{"old", 40}, {"both", 20}}}))
		totalsOf(t, f, now-3)

		twoHoursAgo := digits(time.Now().Add(-2 * time.Hour).UnixMilli())
		require.NoError(t, client.Do(t.Context(), client.B().Set().Key(f.keys.ranking()[1]).Value(twoHoursAgo).Build()).Error())
		assert.Equal(t, []Entry{{"old", 10}, {"both", 5}}, rankingOf(t, reader, 5), "with nobody reporting")

		require.NoError(t, f.report(t.Context(), countedSlice{now, []Entry{{"new", 11}, {"both", 7}}}))
		totalsOf(t, f, now)
		assert.Equal(t, []Entry{{"new", 11}, {"old", 10}, {"both", 7}}, rankingOf(t, reader, 5))
	})
}

func TestRankingIsBounded(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		f, now := byHand(t, srv, redistest.Name(t))
		for i := range 6 {
			f.instance = strconv.Itoa(i)
			number := now - 3*int64(i%2) // two windows that share no slice
			require.NoError(t, f.report(t.Context(), countedSlice{number, numbered(f.instance+":", 256)}))
		}
		totalsOf(t, f, now-3)
		totalsOf(t, f, now)
		ranking := rankingOf(t, open(t, srv.Client(t), *f.cfg), 5000)
		require.Len(t, ranking, 1000)
		assert.InDelta(t, 256, ranking[0].Count, 2)
		assert.InDelta(t, 256-1000/6, ranking[999].Count, 2)
	})
}
