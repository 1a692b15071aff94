package audit_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/cache/internal/region"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const debtsKey = "cache:rows:{cache:rows:}:debts"

var cachesOnly = audit.Config{CachesOnly: true, RedisTimeout: patience}

func TestFindsARegionThatIsBehind(t *testing.T) {
	onBoth(t, func(s site) {
		s.do("HSET", debtsKey, "busy", "7 12", "cut-off", "40 40000")
		doctor := s.as(readOnly...)
		assert.Equal(s, []string{"region-behind cache:rows!"}, found(doctor.audit(cachesOnly), audit.RegionBehind))
		doctor.assertUnsafe(cachesOnly, "waited for up to 40 s")
		assert.Equal(s, audit.Sale{Answer: audit.Unknown, Unchecked: []string{"other regions"}}, s.as("~*", "+@all", "-hgetall").audit(cachesOnly).Sale)
	})
}

func TestFindsWhatAClosedInstanceOwesARegion(t *testing.T) {
	t.Parallel()
	s := ownSite(t, redistest.Single)
	far, link := redistest.Start(t, redistest.Single).Link(t)
	start := func() *cache.Invalidator {
		v, err := cache.NewInvalidator(s.client, cache.InvalidatorConfig{Name: "rows", Regions: []rueidis.Client{far}, RedisTimeout: patience})
		require.NoError(t, err)
		return v
	}
	awaitDebts := func(are func(debts map[string]string) bool) {
		require.Eventually(t, func() bool {
			debts, _ := s.do("HGETALL", debtsKey).AsStrMap()
			return are(debts)
		}, patience, 10*time.Millisecond)
	}

	sender := start()
	link.Cut()
	require.NoError(t, sender.Invalidate(t.Context(), "1"))
	awaitDebts(func(debts map[string]string) bool {
		var lag time.Duration
		for _, debt := range debts {
			lag, _ = region.ReadDebt(debt)
		}
		return lag > 0
	})
	require.ErrorIs(t, sender.Close(), cache.ErrPending)
	s.assertUnsafe(cachesOnly, "An instance stopped")

	link.Restore()
	heir := start()
	defer heir.Close()
	awaitDebts(func(debts map[string]string) bool { return len(debts) == 0 })
	assert.Equal(t, audit.Sale{Answer: audit.Safe}, s.audit(cachesOnly).Sale)
}

func TestTellsABusyInstanceFromADeadOne(t *testing.T) {
	t.Parallel()
	s := ownSite(t, redistest.Single)
	s.do("HSET", debtsKey, "busy", "0 12")
	looks := 0
	busy := site{t, s.Server, redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
		send()
		if cmds[0][0] == "HGETALL" {
			looks++
			s.do("HSET", debtsKey, "busy", strconv.Itoa(looks/2)+" 12")
		}
		return nil
	})}
	assert.Equal(t, audit.Sale{Answer: audit.Safe}, busy.audit(cachesOnly).Sale)

	s.do("HSET", debtsKey, "dead", "7 12")
	busy.assertUnsafe(audit.Config{CachesOnly: true}, "An instance stopped")
}
