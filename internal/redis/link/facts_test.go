package link

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const promotedInfo = "# Server\r\nrun_id:abc\r\nuptime_in_seconds:7\r\nmaxmemory:100\r\nmaxmemory_policy:allkeys-lru\r\n" +
	"total_net_repl_input_bytes:9\r\nrole:master\r\nslave0:ip=a,state=online\r\nslave1:ip=b,state=wait_bgsave\r\n" +
	"master_replid2:0f\r\nsecond_repl_offset:12\r\n"

func TestInfoOfAPromotedPrimary(t *testing.T) {
	facts, err := parseInfo(promotedInfo)
	require.NoError(t, err)
	want := Facts{Identity: Identity{Run: "abc", Promotion: "0f/12"}, Replicas: 1, Promoted: true, Evicts: "allkeys-lru"}
	assert.Equal(t, want, facts)
}

func FuzzParseInfo(f *testing.F) {
	f.Add(promotedInfo)
	f.Add("role:slave\r\n")
	f.Add("maxmemory:0\nmaxmemory_policy:allkeys-lfu\nmaster_replid2:000\nuptime_in_seconds:99999999999")
	f.Fuzz(func(t *testing.T, text string) {
		facts, err := parseInfo(text)
		if err != nil {
			require.Contains(t, text, "role:slave")
			return
		}
		assert.False(t, facts.Succeeds(facts.Identity))
		assert.LessOrEqual(t, facts.Replicas, strings.Count(text, "state=online"))
		assert.True(t, facts.Evicts == "" || strings.HasPrefix(facts.Evicts, "allkeys"))

		unlimited, _ := parseInfo(text + "\nmaxmemory:0")
		assert.Empty(t, unlimited.Evicts)
		_, err = parseInfo(text + "\nrole:slave")
		assert.ErrorIs(t, err, errReplica)
	})
}
