package flight

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/entry"
)

var (
	keys = entry.NewKeyspace("items")
	one  = entry.Key{ID: keys.ID("1"), Typed: 1}
)

func join(t *testing.T, table *Table, mode Mode) Ticket {
	ticket, err := table.Join(one, mode)
	require.NoError(t, err)
	return ticket
}

func TestCallersOfOneModeShareAFlight(t *testing.T) {
	table := NewTable(keys)
	leader, follower := join(t, table, Plain), join(t, table, Plain)
	assert.True(t, leader.Leader)
	assert.False(t, follower.Leader)
	assert.True(t, join(t, table, Strict).Leader)

	table.Finish(leader.Flight, Outcome{AsOf: 7})
	assert.Equal(t, &Outcome{AsOf: 7}, table.Wait(t.Context(), follower))
	assert.True(t, join(t, table, Plain).Leader)
	assert.Equal(t, []entry.Key{one}, table.Sample(10))
}

func TestSupersededLoadLosesItsLateCallers(t *testing.T) {
	table := NewTable(keys)
	old := join(t, table, Plain)
	table.BeginLoad([]*Flight{old.Flight})
	late := join(t, table, Plain)
	table.Supersede(one.ID)
	assert.Nil(t, table.Wait(t.Context(), late))

	next := join(t, table, Plain)
	assert.True(t, next.Leader)
	table.Finish(old.Flight, Outcome{})
	assert.Same(t, next.Flight, join(t, table, Plain).Flight, "the old flight's end must leave the new one open")
}

func TestLentSlotReachesEveryMode(t *testing.T) {
	table := NewTable(keys)
	plain := join(t, table, Plain).Flight
	news := table.Listen([]*Flight{plain})
	table.LendSlot(table.Solo(one, Nested).Flight)
	assert.True(t, plain.HasSlot())
	assert.Len(t, news, 1)
}

func TestFlightsAreBounded(t *testing.T) {
	table := NewTable(keys)
	table.running = maxFlights - 1
	last := join(t, table, Plain)
	_, err := table.Join(one, Strict)
	assert.ErrorIs(t, err, cacheerr.ErrOverloaded)
	table.Finish(last.Flight, Outcome{})
	join(t, table, Strict)
}
