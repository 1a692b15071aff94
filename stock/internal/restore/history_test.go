package restore

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// A record comes back from a database, which may have cut or damaged it.
func FuzzPlay(f *testing.F) {
	for _, tail := range []string{
		"a+cake created 9 1800000000000001 1 open 2 0 0 0 0 9:2:0:0:0",
		"a+cake adjusted -3 a%3A1",
		"a+cake defined 1800000000000001 2 closed 2 0 1800000000000 0 0 9:2:0:0:0",
		"a+cake deleted 9 0 2",
		"a+cake repaired 1 0 -1",
		"ada:1 held + = - H 1800000000000001 1800000900000 0 + a+cake:2 -",
		"ada:1 cancelled - - - C 1800000000000001 0 1800086400000 - - -",
		"ada:1 restocked L a+cake:1 r1 D 1800000000000001 0 1800086400000 L a+cake:2 a+cake:1",
		"ada:1 returned L a+cake:1 r2 D 1700000000000001 0 1800086400000 L a+cake:2 a+cake:2 at=1700000000000002",
	} {
		f.Add("v1 abc 4 1 2 1800000000000001 1800000000000 " + tail)
	}
	sh := &shard.Shard{Config: &shard.Config{Retention: time.Hour}}
	f.Fuzz(func(t *testing.T, raw string) {
		e, err := parseRecord(raw, nil)
		if err != nil {
			require.ErrorIs(t, err, fault.ErrUnreadable)
			return
		}
		h := newHistory()
		h.play(&e, 0)
		h.rememberRequest(sh, &e, 0)
		require.Equal(t, e.Position, h.position)
	})
}

func TestHoldThatWasBookedTwiceCountsOnce(t *testing.T) {
	set := &shard.Set{Identity: record.Identity{ID: "abc", Shards: 1, Journal: true}}
	set.All = []*shard.Shard{{Config: &shard.Config{}}}
	records := func(yield func(string, error) bool) {
		for _, position := range []string{"11", "12"} {
			if !yield("v1 abc 1 1 0 "+position+" 1 ada:1 held + = - H "+position+" 900 0 + cake:2 -", nil) {
				return
			}
		}
	}
	histories, err := readHistories(set, nil, parseRecords(set, records), set.All, 0)
	require.NoError(t, err)
	require.EqualValues(t, 2, histories[set.All[0]].sku("cake").held)
}

func TestASaleThatIsMissingBeforeItsReturnIsAssumed(t *testing.T) {
	e, err := record.ParseEntry("v1 abc 1 1 0 12 1 ada:1 restocked + cake:1 r1 D 11 0 900 + cake:3 cake:1")
	require.NoError(t, err)
	h := newHistory()
	h.play(&e, 0)
	require.Equal(t, record.Level{Available: -2, Sold: 2}, h.sku("cake").level)
}
