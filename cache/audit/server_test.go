package audit_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/hotkey"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestJudgesTheEvictionPolicyByWhatIsAtStake(t *testing.T) {
	const aStock, aLock, aCart, anEntry = "stock:s:meta", "lock:l:{k}", "cart:shop:{1}:c:ada", "cache:a:1"
	const warning, serious = "eviction-policy maxmemory-policy", "eviction-policy maxmemory-policy!"
	onBoth(t, func(s site) {
		for _, c := range []struct {
			policy, key, want string
			saved             []string
		}{
			{policy: "noeviction", key: aStock},
			{policy: "allkeys-lru", key: aStock, want: serious},
			{policy: "allkeys-random", key: aCart, saved: []string{"shop"}, want: serious},
			{policy: "allkeys-lfu", key: anEntry, want: warning},
			{policy: "volatile-lru", key: anEntry},
			{policy: "volatile-lru", key: aStock},
			{policy: "volatile-ttl", key: aLock},
			{policy: "volatile-lru", key: aCart, saved: []string{"other"}},
			{policy: "volatile-lru", key: aCart, saved: []string{"shop"}},
		} {
			s.OnEach(s, "CONFIG", "SET", "maxmemory-policy", c.policy)
			s.do("SET", c.key, "v", "EX", "600")
			var want []string
			if c.want != "" {
				want = s.onEach(c.want)
			}
			assert.Equal(s, want, found(s.audit(audit.Config{SavedCarts: c.saved}), audit.EvictionPolicy), "%+v", c)
			s.do("DEL", c.key)
		}
	})
}

func TestFindsNoPersistence(t *testing.T) {
	onBoth(t, func(s site) {
		look := func() []string { return found(s.audit(audit.Config{}), audit.NoPersistence) }
		assert.Equal(s, s.onEach("no-persistence appendonly"), look())
		s.OnEach(s, "CONFIG", "SET", "save", "3600 1")
		assert.Empty(s, look())
		s.do("SET", "stock:s:meta", "v")
		assert.Equal(s, s.onEach("no-persistence appendonly"), look(), "snapshots do not do for stock")
		s.OnEach(s, "CONFIG", "SET", "save", "")
		assert.Equal(s, s.onEach("no-persistence appendonly!"), look())
		s.OnEach(s, "CONFIG", "SET", "appendonly", "yes")
		assert.Empty(s, look())
	})
}

func TestFindsNoReplicaAndScansNone(t *testing.T) {
	t.Parallel()
	for _, kind := range []redistest.Kind{redistest.Single, redistest.Cluster} {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			s := ownSite(t, kind)
			s.fill("k", 100, 1)
			assert.Equal(t, s.onEach("no-replica connected_slaves"), found(s.audit(audit.Config{}), audit.NoReplica))

			s.AddReplicas(t, 0)
			s.client = s.Client(t)
			report := s.audit(audit.Config{})
			assert.Len(t, found(report, audit.NoReplica), len(s.Addrs())-1)
			assert.EqualValues(t, 100, report.Prefixes[0].Keys)

			// A dead primary costs its own part of the report, and no more.
			s.Kill(0)
			report, err := audit.Run(t.Context(), s.client, audit.Config{})
			require.ErrorIs(t, err, audit.ErrUnavailable)
			assert.Equal(t, s.Addrs()[0], report.NotChecked[0].Node)
			for _, n := range report.Nodes[1:] {
				assert.Positive(t, n.Keys)
			}
		})
	}
}

func TestFindsHighMemoryAndEvictions(t *testing.T) {
	onBoth(t, func(s site) {
		look := func() []string { return found(s.audit(audit.Config{}), audit.HighMemory, audit.Evictions) }
		s.fill("cache:a:", 1000*len(s.Addrs()), 8000, "EX", "600")
		s.limitMemory(0.7)
		assert.Empty(s, look())
		s.limitMemory(0.95)
		assert.Equal(s, s.onEach("high-memory maxmemory!"), look())
		s.OnEach(s, "CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
		assert.Equal(s, s.onEach("high-memory maxmemory"), found(s.audit(audit.Config{}), audit.HighMemory), "a pure cache may run full")

		s.limitMemory(1.2)
		assert.Equal(s, s.onEach("evictions evicted_keys"), found(s.audit(audit.Config{}), audit.Evictions))
	})
}

func TestFindsSkew(t *testing.T) {
	onBoth(t, func(s site) {
		assert.Empty(s, found(s.audit(audit.Config{}), audit.Skew))
		s.fill("{one-tag}:", 2000, 8000)
		report := s.audit(audit.Config{})
		if s.Kind() == redistest.Single {
			assert.Empty(s, found(report, audit.Skew))
			return
		}
		require.Len(s, found(report, audit.Skew), 1)
		for _, f := range report.Findings {
			for _, n := range report.Nodes {
				if f.Kind == audit.Skew {
					assert.Equal(s, n.Keys > 0, n.Addr == f.Node)
				}
			}
		}
	})
}

func TestFindsSlowCommandsAndShowsNoValue(t *testing.T) {
	onBoth(t, func(s site) {
		s.OnEach(s, "CONFIG", "SET", "slowlog-log-slower-than", "0")
		s.do("APPEND", "notes", "private")
		s.OnEach(s, "ECHO", "private")
		s.OnEach(s, "EVAL", "return 'private'", "0", "private")
		s.OnEach(s, "CONFIG", "SET", "slowlog-log-slower-than", "-1")
		report := s.audit(audit.Config{})
		assert.Subset(s, found(report, audit.SlowCommand), []string{"slow-command APPEND notes", "slow-command ECHO", "slow-command EVAL"})
		assert.NotContains(s, fmt.Sprint(report), "private")
	})
}

func TestListsTheHottestKeys(t *testing.T) {
	onBoth(t, func(s site) {
		s.do("ZADD", "hotkey:{product}:v1:ranking", "7", "rye", "900", "cake")
		s.do("SET", "busy", "v")
		report := s.audit(audit.Config{Sample: func(ctx context.Context) (entries []hotkey.Entry, err error) {
			for len(entries) == 0 && err == nil { // until a read falls within the sample
				sampled := make(chan struct{})
				go func() {
					defer close(sampled)
					entries, err = hotkey.Sample(ctx, s.ClientOption(), 50*time.Millisecond)
				}()
				for reading := true; reading; {
					select {
					case <-sampled:
						reading = false
					case <-time.After(time.Millisecond):
						s.do("GET", "busy")
					}
				}
			}
			return entries, err
		}})
		require.Len(s, report.HotKeys, 3)
		assert.Equal(s, "busy", report.HotKeys[0].Key)
		assert.Equal(s, []audit.HotKey{{Key: "cake", Hits: 900, Detector: "product"}, {Key: "rye", Hits: 7, Detector: "product"}}, report.HotKeys[1:])
	})
}

func TestThePlanMatchesWhatRedisThenUses(t *testing.T) {
	onBoth(t, func(s site) {
		report := s.audit(audit.Config{PlannedEntries: 10})
		assert.Nil(s, report.Plan)
		assert.Equal(s, []string{"plan"}, skipped(report))

		s.fill("cache:a:", 200, 3000, "EX", "600")
		report = s.audit(audit.Config{PlannedEntries: 10_000})
		assert.Empty(s, found(report, audit.PlanTooLarge))
		s.fill("cache:a:", 10_000, 3000, "EX", "600")
		var used float64
		for _, n := range s.audit(audit.Config{}).Nodes {
			used += float64(n.UsedMemory)
		}
		assert.InEpsilon(s, 1.5*used, report.Plan.LowBytes, 0.15)
		assert.InEpsilon(s, 2*used, report.Plan.HighBytes, 0.15)

		s.limitMemory(0.8)
		assert.Equal(s, []string{"plan-too-large maxmemory"}, found(s.audit(audit.Config{PlannedEntries: 10_000}), audit.PlanTooLarge))
		assert.Equal(s, []string{"plan-too-large maxmemory!"}, found(s.audit(audit.Config{PlannedEntries: 1e12}), audit.PlanTooLarge))
	})
}
