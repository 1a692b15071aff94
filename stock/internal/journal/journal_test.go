package journal

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

func TestOnlyBadEventsAreSetAside(t *testing.T) {
	var taken []record.Event
	handle := func(_ context.Context, events []record.Event) error {
		if len(events) == 3 {
			return BadEvent("b", errors.New("too long"))
		}
		taken = events
		return nil
	}
	dead, err := deliver(t.Context(), handle, []record.Event{{ID: "a"}, {ID: "b", Position: 7, Record: "line"}, {ID: "c"}})
	require.NoError(t, err)
	assert.Equal(t, []string{"7", "line\ntoo long"}, dead)
	assert.Equal(t, []record.Event{{ID: "a"}, {ID: "c"}}, taken)
}

func TestUnitsInTransitAreNoDifference(t *testing.T) {
	open := record.Definition{Generation: 1, Phase: record.PhaseOpen}
	snaps := []shard.Snapshot{
		{Shares: []record.Share{{Available: 4, Exported: 6, Stocked: 10, Definition: open}}},
		{Shares: []record.Share{{Available: 1, Sold: 2, Exported: -3, Definition: open}}},
	}
	totals := [][]record.Level{{{Available: 10}}, {{Available: -2, Sold: 2}}}
	assert.Empty(t, compare("tv", 0, snaps, 0, totals).Fixes)

	totals[1][0] = record.Level{Available: -3, Sold: 3}
	lostSale := Fix{shard: 1, generation: 1, change: record.Level{Available: -1, Sold: 1}}
	assert.Equal(t, []Fix{lostSale}, compare("tv", 0, snaps, 0, totals).Fixes)
}
