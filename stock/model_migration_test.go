package stock_test

import (
	"context"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/shopcache/shopcache/internal/redis/topology"
)

// modelToV1 leaves a shard as the release that wrote v1 would have: with TTLs for deadlines.
const modelToV1 = `
local state = redis.call('GET', KEYS[1])
if not state then return 0 end
redis.call('SET', KEYS[1], 'v1' .. string.match(state, ' .*'))
for _, suffix in ipairs(redis.call('ZRANGE', KEYS[2], 0, -1)) do
  if string.sub(suffix, 1, 2) ~= 's:' or string.find(redis.call('GET', ARGV[1] .. suffix), ' gone ') then
    redis.call('EXPIRE', ARGV[1] .. suffix, 3600)
  end
end
return redis.call('DEL', KEYS[2])`

// modelLeftOfV1 replies with a shard's format, or else with a key that still has its TTL.
const modelLeftOfV1 = `
for _, key in ipairs(redis.call('KEYS', ARGV[1] .. '[ars]:*')) do
  if redis.call('PTTL', key) >= 0 then return key end
end
return string.match(redis.call('GET', KEYS[1]) or 'v2', '^%S+')`

// onEachShard runs a script, and joins the replies.
func (m *modelRun) onEachShard(t *rapid.T, script string) (replies string) {
	client := m.network.direct
	for _, tag := range topology.Spread(m.cfg.Shards) {
		prefix := "stock:" + m.cfg.Name + ":{" + tag + "}:"
		call := client.B().Eval().Script(script).Numkeys(2).Key(prefix+"shard", prefix+"expiring").Arg(prefix).Build()
		reply, err := client.Do(context.Background(), call).ToMessage()
		require.NoError(t, err)
		if reply.IsString() {
			text, _ := reply.ToString()
			replies += text
		}
	}
	return replies
}

// fallBack turns the store into one of format v1, once in a run. It then migrates amid
// the calls and their faults, and no answer may show it.
func (m *modelRun) fallBack(t *rapid.T) {
	if !m.fellBack {
		t.Log("the store is one of v1")
		m.fellBack = true
		m.onEachShard(t, modelToV1)
	}
}

func (m *modelRun) awaitMigration(t *rapid.T) {
	for deadline := time.Now().Add(patience); m.fellBack; time.Sleep(25 * time.Millisecond) {
		left := m.onEachShard(t, modelLeftOfV1)
		if left == strings.Repeat("v2", m.cfg.Shards) {
			return
		}
		require.True(t, time.Now().Before(deadline), "the migration did not finish: %s", left)
	}
}
