package audit_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/gate"
)

func TestListsTheLinesOfRoomsAndWarnsOfAFullOne(t *testing.T) {
	onBoth(t, func(s site) {
		store, err := stock.New(s.client, stock.Config{Name: "s", RedisTimeout: patience})
		require.NoError(s, err)
		defer store.Close()
		for sku, visitors := range map[string]int{"bun": 1, "cake": 3, "red {tart}\x1b[2J": 4} {
			require.NoError(s, store.Create(s.Context(), stock.Item{SKU: sku, Units: 1}))
			room, err := gate.NewRoom(s.client, gate.RoomConfig{
				Name: "door", Store: store, SKU: sku, MaxWaiting: 3, Stay: time.Hour, Patience: time.Hour, RedisTimeout: patience,
			})
			require.NoError(s, err)
			for i := range visitors {
				_, err := room.Enter(s.Context(), strconv.Itoa(i))
				require.NoError(s, err)
			}
			require.NoError(s, room.Close())
		}

		const tart = `gate:door room "red {tart}\x1b[2J"`
		report := s.as(readOnly...).audit(audit.Config{})
		assert.Empty(s, report.NotChecked)
		assert.Equal(s, []audit.Backlog{{Of: tart, Waiting: 3}, {Of: "gate:door room cake", Waiting: 2}, {Of: "gate:door room bun"}}, report.Backlogs)
		assert.Equal(s, []string{"room-full " + tart}, found(report, audit.RoomFull))
	})
}

func TestListsOnlyTheLongestLines(t *testing.T) {
	onBoth(t, func(s site) {
		for i := 1; i <= 25; i++ {
			room := "gate:door:r:{door:" + strconv.Itoa(i) + "}:v1:"
			s.do("HSET", room+"state", "version", "1")
			s.do("ZADD", room+"line", numbered(i, "0")...)
		}
		report := s.audit(audit.Config{})
		require.Len(s, report.Backlogs, 20)
		assert.Equal(s, audit.Backlog{Of: "gate:door room 6", Waiting: 6}, report.Backlogs[19])
		assert.Empty(s, found(report, audit.RoomFull), "their MaxWaiting is not known")
	})
}
