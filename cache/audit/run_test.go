package audit_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// readOnly is the ACL that docs/doctor.md gives.
var readOnly = []string{
	"%R~*", "+ping", "+cluster|slots", "+cluster|shards", "+info", "+dbsize", "+config|get", "+slowlog|get", "+scan", "+pttl", "+type",
	"+memory|usage", "+strlen", "+llen", "+scard", "+zcard", "+hlen", "+xlen", "+getrange", "+zrevrange",
	"+hgetall", "+wait", "+acl|dryrun",
}

func plantSome(s site) {
	s.do("SET", "cache:a:big", text(2<<20))
	s.do("RPUSH", "list", numbered(10_001)...)
	s.do("ZADD", "hotkey:{a}:v1:ranking", "10", "1")
}

var planted = []string{"big-key cache:a:big!", "huge-collection list", "no-ttl cache:a:big"}

// The ACL has no command that writes, reads a whole value or lists all keys.
func TestNeedsOnlyToRead(t *testing.T) {
	onBoth(t, func(s site) {
		plantSome(s)
		reader := s.as(readOnly...)
		report := reader.audit(audit.Config{PlannedEntries: 5})
		assert.Empty(s, report.NotChecked)
		assert.Equal(s, planted, aboutKeys(report))

		report = reader.audit(audit.Config{SetTTL: true, DropOversized: true})
		assert.Equal(s, []string{"drop-oversized repair", "set-ttl repair"}, skipped(report))
		assert.True(s, report.Serious())

		repairer := s.as(append(slices.Clone(readOnly), "~cache:*", "+eval", "+evalsha", "+time", "+pexpire", "+unlink")...)
		s.do("SET", "cache:a:leased", leasedUntil(time.Now().Add(time.Hour), 2<<20))
		report = repairer.audit(audit.Config{SetTTL: true, DropOversized: true})
		assert.Empty(s, report.NotChecked)
		assert.Equal(s, []string{"cache:a:leased"}, s.Keys(s, "cache:"))
	})
}

func TestRefusedChecksAreListedAndTheRestGoOn(t *testing.T) {
	onBoth(t, func(s site) {
		plantSome(s)
		report := s.as("~*", "+@all", "-info", "-slowlog", "-memory").audit(audit.Config{PlannedEntries: 5})
		assert.Equal(s, []string{"memory of keys", "memory, evictions, policy, persistence and replicas", "plan", "slow commands"}, skipped(report))
		assert.Equal(s, planted, aboutKeys(report))

		report = s.as("~cache:*", "+@all").audit(audit.Config{})
		assert.Contains(s, skipped(report), "TTLs")
		assert.Equal(s, []string{planted[0], planted[2]}, aboutKeys(report))

		report = s.as("~*", "+@all", "-scan", "-config").audit(audit.Config{})
		assert.Equal(s, []string{"keys", "snapshots"}, skipped(report))
		assert.NotEmpty(s, found(report, audit.NoReplica))

		_, err := audit.Run(s.Context(), s.as("~*", "+@all", "-scan", "-info").client, audit.Config{})
		assert.ErrorIs(s, err, audit.ErrUnavailable)
	})
}

func TestRenamedCommands(t *testing.T) {
	t.Parallel()
	s := ownSite(t, redistest.Single, "--rename-command", "CONFIG", "", "--rename-command", "MEMORY", "", "--rename-command", "SLOWLOG", "")
	plantSome(s)
	s.fill("k", 2000, 1)
	var mu sync.Mutex
	sent := map[string]int{}
	s.client = redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
		mu.Lock()
		defer mu.Unlock()
		for _, words := range cmds {
			sent[words[0]]++
		}
		send()
		return nil
	})
	report := s.audit(audit.Config{})
	assert.Equal(t, []string{"memory of keys", "slow commands", "snapshots"}, skipped(report))
	assert.Contains(t, report.NotChecked, audit.Skipped{Check: "memory of keys", Node: s.Addrs()[0], Reason: "unknown command 'MEMORY'"})
	assert.Equal(t, planted, aboutKeys(report))
	assert.LessOrEqual(t, sent["MEMORY"], 250, "a refused command is given up")
}

func TestKeepsToItsRateAndShowsProgress(t *testing.T) {
	onBoth(t, func(s site) {
		s.fill("k", 400, 1)
		var steps []int64
		start := time.Now()
		s.audit(audit.Config{KeysPerSecond: 1000, Progress: func(done, total int64) {
			steps = append(steps, done)
			assert.EqualValues(s, 400, total)
		}})
		assert.GreaterOrEqual(s, time.Since(start), 290*time.Millisecond)
		assert.GreaterOrEqual(s, len(steps), 4)
		assert.IsNonDecreasing(s, steps)
		assert.EqualValues(s, 400, steps[len(steps)-1])
	})
}

func TestStopsWithItsContext(t *testing.T) {
	onBoth(t, func(s site) {
		s.fill("cache:a:", 300, 1)
		ctx, cancel := context.WithCancel(s.Context())
		defer cancel()
		report, err := audit.Run(ctx, s.client, audit.Config{KeysPerSecond: 100, SetTTL: true, Progress: func(int64, int64) { cancel() }})
		assert.ErrorIs(s, err, audit.ErrUnavailable)
		assert.ErrorIs(s, err, context.Canceled)
		assert.InDelta(s, 10, report.Repairs[0].Keys, 9, "the part that was done is reported")
	})
}

func TestASilentServerTimesOut(t *testing.T) {
	client, link := redistest.Start(t, redistest.Single).Link(t)
	link.Silence()
	_, err := audit.Run(t.Context(), client, audit.Config{RedisTimeout: 50 * time.Millisecond})
	assert.ErrorIs(t, err, audit.ErrUnavailable)
}

func TestRefusesABadConfig(t *testing.T) {
	_, err := audit.Run(t.Context(), nil, audit.Config{})
	require.ErrorIs(t, err, audit.ErrInvalid)
	client := redistest.Start(t, redistest.Mini).Client(t)
	for field, cfg := range map[string]audit.Config{
		"KeysPerSecond": {KeysPerSecond: -1}, "WarnSize": {WarnSize: 2 << 20}, "MaxSize": {MaxSize: -1}, "MaxBacklog": {MaxBacklog: -1},
		"PlannedEntries": {PlannedEntries: 1e13}, "RedisTimeout": {RedisTimeout: 5}, "Preview": {Preview: true},
		"SavedCarts": {SavedCarts: []string{"cart:shop"}},
	} {
		_, err := audit.Run(t.Context(), client, cfg)
		assert.ErrorIs(t, err, audit.ErrInvalid)
		assert.ErrorContains(t, err, field)
	}
}

func TestTheScanIsNoUseOfASmallKey(t *testing.T) {
	t.Parallel()
	s := ownSite(t, redistest.Single, "--maxmemory-policy", "allkeys-lfu", "--lfu-decay-time", "0")
	s.do("SET", "cache:a:1", "v", "EX", "600")
	before := s.OnEach(t, "OBJECT", "FREQ", "cache:a:1")
	s.audit(audit.Config{})
	assert.Equal(t, before, s.OnEach(t, "OBJECT", "FREQ", "cache:a:1"))
}

func TestSaysWhenItMayHaveMissedPartOfACluster(t *testing.T) {
	t.Parallel()
	s := ownSite(t, redistest.Cluster)
	moved := s.before("SCAN", func() {
		last, _ := s.OnEach(t, "CLUSTER", "MYID")[2].ToString()
		taker := s.client.Nodes()[s.Addrs()[2]] // first and with a new epoch, or gossip could undo the move
		for _, words := range [][]string{{"BUMPEPOCH"}, {"SETSLOT", "0", "NODE", last}} {
			require.NoError(t, taker.Do(t.Context(), taker.B().Arbitrary("CLUSTER").Args(words...).Build()).Error())
		}
		s.OnEach(t, "CLUSTER", "SETSLOT", "0", "NODE", last)
	})
	assert.Equal(t, []string{"keys that moved"}, skipped(moved.audit(audit.Config{})))

	option := s.ClientOption()
	option.InitAddress, option.ForceSingleClient = s.Addrs()[:1], true
	client, err := rueidis.NewClient(option)
	require.NoError(t, err)
	defer client.Close()
	s.client = client
	assert.Equal(t, []string{"the other primaries"}, skipped(s.audit(audit.Config{})))
}
