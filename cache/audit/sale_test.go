package audit_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/internal/redis/rights"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/gate"
)

// soundSite has all that a sale asks of a server.
func soundSite(t *testing.T, args ...string) site {
	t.Parallel()
	s := ownSite(t, redistest.Single, append([]string{"--appendonly", "yes"}, args...)...)
	s.AddReplicas(t)
	return s
}

// journaled returns a store with two shards, whose journal has a few orders.
func (s site) journaled() *stock.Store {
	store, err := stock.New(s.client, stock.Config{Name: "s", Journal: true, Shards: 2, RedisTimeout: patience})
	require.NoError(s, err)
	s.Cleanup(func() { _ = store.Close() })
	require.NoError(s, store.Create(s.Context(), stock.Item{SKU: "cake", Units: 100}))
	for i := range 5 {
		_, err := store.Deduct(s.Context(), stock.Order{ID: "1", Buyer: strconv.Itoa(i), Lines: []stock.Line{{SKU: "cake", Units: 1}}})
		require.NoError(s, err)
	}
	return store
}

func (s site) assertUnsafe(cfg audit.Config, change string) {
	s.Helper()
	sale := s.audit(cfg).Sale
	assert.Equal(s, audit.Unsafe, sale.Answer)
	assert.Contains(s, strings.Join(sale.Changes, "\n"), change)
}

func TestASaleNeedsAPolicyPersistenceAndAReplica(t *testing.T) {
	t.Parallel()
	s := ownSite(t, redistest.Single, "--maxmemory-policy", "allkeys-lru", "--save", "3600 1")
	assert.False(t, s.audit(audit.Config{}).Serious(), "nothing is at stake yet")
	assert.Equal(t, audit.Sale{Answer: audit.Safe}, s.audit(audit.Config{CachesOnly: true}).Sale)
	s.do("SET", "lock:l:{k}", "v", "EX", "600")
	s.assertUnsafe(audit.Config{CachesOnly: true}, "Give each primary a replica")
	s.do("DEL", "lock:l:{k}")

	s.assertUnsafe(audit.Config{}, "maxmemory-policy")
	s.OnEach(t, "CONFIG", "SET", "maxmemory-policy", "volatile-lru")
	s.assertUnsafe(audit.Config{}, "appendonly")
	s.OnEach(t, "CONFIG", "SET", "appendonly", "yes")
	s.assertUnsafe(audit.Config{}, "replica")
	s.OnEach(t, "CONFIG", "SET", "min-replicas-to-write", "1")
	s.assertUnsafe(audit.Config{}, "refuses writes")
	s.AddReplicas(t)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Equal(c, audit.Sale{Answer: audit.Safe}, s.as(readOnly...).audit(audit.Config{}).Sale)
	}, patience, 100*time.Millisecond)

	for check, rule := range map[string]string{"WAIT": "-wait", "keys": "-scan", "memory, evictions, policy, persistence and replicas": "-info"} {
		sale := s.as("~*", "+@all", rule).audit(audit.Config{}).Sale
		assert.Equal(t, audit.Sale{Answer: audit.Unknown, Unchecked: []string{check}}, sale)
	}
}

func TestAServerWithoutWAITIsUnsafe(t *testing.T) {
	soundSite(t, "--rename-command", "WAIT", "").assertUnsafe(audit.Config{}, "Allow WAIT")
}

func TestAServerWithoutINFOIsUnsafe(t *testing.T) {
	t.Parallel()
	ownSite(t, redistest.Single, "--rename-command", "INFO", "").assertUnsafe(audit.Config{}, "Allow INFO")
}

func TestAStalledReplicaIsSerious(t *testing.T) {
	t.Parallel()
	nodes := redistest.StartReplicated(t, redistest.Single).Nodes
	client, err := shopcache.Connect(nodes[0].Addr())
	require.NoError(t, err)
	defer client.Close()
	s := site{T: t, client: client}
	assert.Empty(t, found(s.audit(audit.Config{}), audit.NoReplica))
	require.NoError(t, nodes[1].Pause())
	defer func() { assert.NoError(t, nodes[1].Resume()) }()
	require.Eventually(t, func() bool { return found(s.audit(audit.Config{}), audit.StalledReplica) != nil }, patience, 500*time.Millisecond)
	s.assertUnsafe(audit.Config{}, "detach")
}

func TestAJournalNeedsAConsumerThatMoves(t *testing.T) {
	s := soundSite(t)
	store := s.journaled()
	s.assertUnsafe(audit.Config{}, "no consumer")

	require.NoError(t, store.AddConsumer(t.Context(), "books"))
	brief := audit.Config{RedisTimeout: 2 * time.Second}
	report := s.audit(brief)
	assert.Equal(t, []string{"journal-behind stock:s consumer books"}, found(report, audit.JournalBehind))
	assert.Equal(t, audit.Unsafe, report.Sale.Answer)
	consumers, err := store.Consumers(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []audit.Backlog{{Of: "stock:s consumer books", Waiting: consumers[0].Lag}}, report.Backlogs)

	// The relay starts only once the audit has seen the events waiting.
	var relay sync.WaitGroup
	defer relay.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	start := sync.OnceFunc(func() {
		relay.Go(func() {
			_ = store.Relay(ctx, "books", func(_ context.Context, events []stock.Event) error {
				if i := slices.IndexFunc(events, func(e stock.Event) bool { return e.Buyer == "late" }); i >= 0 {
					return stock.BadEvent(events[i], assert.AnError)
				}
				return nil
			})
		})
	})
	watched := site{t, s.Server, redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
		send()
		if cmds[0][0] == "HGETALL" {
			start()
		}
		return nil
	})}
	assert.Equal(t, audit.Sale{Answer: audit.Safe}, watched.audit(audit.Config{RedisTimeout: patience}).Sale)

	_, err = store.Deduct(ctx, stock.Order{ID: "1", Buyer: "late", Lines: []stock.Line{{SKU: "cake", Units: 1}}})
	require.NoError(t, err)
	require.Eventually(t, func() bool { return store.Stats().DeadLettered == 1 }, patience, 10*time.Millisecond)
	s.assertUnsafe(audit.Config{RedisTimeout: patience}, "ReplayDeadLetters")
}

func TestFindsLostShards(t *testing.T) {
	onBoth(t, func(s site) {
		require.NoError(s, s.journaled().Close())
		look := func() []string { return found(s.audit(audit.Config{}), audit.LostShards) }
		assert.Empty(s, look())
		keys := s.Keys(s, "stock:s:")
		key := keys[slices.IndexFunc(keys, func(key string) bool { return strings.HasSuffix(key, ":shard") })]
		state, _ := s.do("GET", key).ToString()
		s.do("SET", key, strings.Replace(state, "open", "closed", 1))
		assert.Equal(s, []string{"lost-shards stock:s!"}, look())
		s.do("DEL", key)
		assert.Equal(s, []string{"lost-shards stock:s!"}, look())
	})
}

func TestNamesTheRightsThatTheApplicationLacks(t *testing.T) {
	keyOf := map[string]string{
		"cache": "cache:a:1", "bloom": "bloom:{a}:settings", "hotkey": "hotkey:{a}:v1:x", "lock": "lock:a:{k}:done",
		"stock": "stock:a:meta", "cart": "cart:a:{1}:c:ada", "limiter": "gate:a:l:{1}:v1:budgets", "room": "gate:a:r:{a:b}:v1:x",
	}
	require.Len(t, keyOf, len(rights.Rules)-1)
	onBoth(t, func(s site) {
		doctor := s.as(readOnly...)
		advice := func(rules ...string) (all []string) {
			s.OnEach(s, append([]string{"ACL", "SETUSER", "shop", "reset", "on"}, rules...)...)
			report := doctor.audit(audit.Config{AppUser: "shop"})
			assert.Empty(s, report.NotChecked)
			for _, f := range report.Findings {
				if _, missing, ok := strings.Cut(f.Advice, "ACL SETUSER shop "); ok && !slices.Contains(all, missing) {
					all = append(all, missing)
				}
			}
			return all
		}
		for part, key := range keyOf {
			s.do("SET", key, "v", "EX", "600")
			least := strings.Fields(rights.Rules[rights.Shared] + " " + rights.Rules[part])
			assert.Empty(s, advice(least...), part)
			last := least[len(least)-1]
			assert.ElementsMatch(s, []string{"+wait", last}, strings.Fields(advice(append(least, "-wait", "-"+last[1:])...)[0]), part)
			s.do("DEL", key)
		}

		s.do("SET", keyOf["room"], "v")
		assert.Empty(s, advice("+@all", "~gate:a:*", "&gate:a:*"))
		assert.Equal(s, []string{"&gate:* ~gate:*"}, advice("+@all", "~stock:*"))
		assert.Equal(s, []string{"the application's ACL"}, doctor.audit(audit.Config{AppUser: "nobody"}).Sale.Unchecked)
	})
}

func TestKnowsTheKeysOfTheGate(t *testing.T) {
	onBoth(t, func(s site) {
		limiter, err := gate.NewLimiter(s.client, gate.LimiterConfig{Name: "door", Rate: 1, Per: time.Hour, RedisTimeout: patience})
		require.NoError(s, err)
		defer limiter.Close()
		require.NoError(s, limiter.Allow(s.Context(), "ada"))
		require.NoError(s, limiter.Block(s.Context(), "bot", time.Hour))
		room, err := gate.NewRoom(s.client, gate.RoomConfig{Name: "door", Store: s.journaled(), SKU: "cake", RedisTimeout: patience})
		require.NoError(s, err)
		defer room.Close()
		_, err = room.Enter(s.Context(), "ada")
		require.NoError(s, err)

		report := s.audit(audit.Config{WarnSize: 1})
		assert.Empty(s, aboutKeys(report))
		var prefixes []string
		for _, p := range report.Prefixes {
			prefixes = append(prefixes, p.Name)
		}
		assert.ElementsMatch(s, []string{"gate:door:l:", "gate:door:r:", "stock:s:"}, prefixes)
	})
}
