package miniserver_test

import (
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/miniserver"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func TestTheClockRuns(t *testing.T) {
	server, err := miniserver.Start()
	require.NoError(t, err)
	defer server.Close()
	client, err := rueidis.NewClient(server.ClientOption())
	require.NoError(t, err)
	defer client.Close()

	ctx := t.Context()
	for key, ttl := range map[string]time.Duration{"brief": 30 * time.Millisecond, "lasting": time.Hour} {
		require.NoError(t, client.Do(ctx, client.B().Set().Key(key).Value("v").Px(ttl).Build()).Error())
	}
	require.Eventually(t, func() bool {
		return rueidis.IsRedisNil(client.Do(ctx, client.B().Get().Key("brief").Build()).Error())
	}, time.Minute, 5*time.Millisecond)
	require.NoError(t, client.Do(ctx, client.B().Get().Key("lasting").Build()).Error())

	before := time.Now().Truncate(time.Microsecond)
	now, err := client.Do(ctx, client.B().Time().Build()).AsIntSlice()
	require.NoError(t, err)
	assert.WithinRange(t, time.Unix(now[0], now[1]*1000), before, time.Now())
}
