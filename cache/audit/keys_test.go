package audit_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/hotkey"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

func TestFindsFaultyKeys(t *testing.T) {
	onBoth(t, func(s site) {
		s.do("SET", "page:at-the-limit", text(10<<10))
		s.do("SET", "page:big", text(10<<10+1))
		s.do("SET", "page:a-mebibyte", text(1<<20))
		s.do("SET", "cache:page:huge", text(1<<20+1), "EX", "600")
		s.do("SET", "cache:page:forever", "v")
		s.do("SET", "setting:forever", "v")
		s.do("SET", "cart:42", text(20_000)) // not the library's
		s.do("SET", "lock:jobs:{report}", "owner 1")
		s.do("RPUSH", "list", numbered(10_001)...)
		s.do("RPUSH", "shorter-list", numbered(10_000)...)
		s.do("SADD", "set", numbered(10_001)...)
		s.do("HSET", "hash", numbered(10_001, "v")[1:20_001]...)
		s.do("HSET", "hash", "one", "more")
		s.do("ZADD", "zset", numbered(30_000, "1")...)

		report := s.audit(audit.Config{})
		assert.ElementsMatch(s, []string{
			"big-key page:big", "big-key page:a-mebibyte", "big-key cache:page:huge!", "big-key cart:42", "big-key shorter-list",
			"no-ttl cache:page:forever", "no-ttl lock:jobs:{report}!",
			"huge-collection list", "huge-collection set", "huge-collection hash", "huge-collection zset!",
		}, aboutKeys(report))
		assert.True(s, report.Serious())
		assert.True(s, report.Findings[0].Serious)
		assert.Empty(s, report.NotChecked)
		for _, f := range report.Findings {
			assert.Contains(s, s.Addrs(), f.Node)
			assert.NotEmpty(s, f.Problem)
			assert.NotEmpty(s, f.Advice)
		}

		report = s.audit(audit.Config{WarnSize: 500_000, MaxSize: 2 << 20})
		assert.Equal(s, []string{"big-key cache:page:huge", "big-key page:a-mebibyte"}, found(report, audit.BigKey))
	})
}

func TestJudgesTheLibrarysStructuresByTheirOwnLimits(t *testing.T) {
	onBoth(t, func(s site) {
		s.do("SET", "bloom:{f}:bits:0:0", text(256<<10+1))
		s.do("SET", "cart:s:{1}:c:ada", text(2<<20))
		s.do("ZADD", "cart:s:{1}:unsaved", numbered(10_001, "1")...)
		s.do("ZADD", "lock:l:{k}:queue", numbered(10_001, "1")...)
		s.do("ZADD", "hotkey:{h}:v1:500x10:slice:1", numbered(4097, "1")...)
		s.do("ZADD", "stock:s:{1}:dead:ledger", numbered(10_000, "1")...)
		s.do("ZADD", "stock:s:{1}:holds", numbered(20_000, "1")...) // has no limit
		assert.ElementsMatch(s, []string{
			"over-limit bloom:{f}:bits:0:0", "over-limit cart:s:{1}:c:ada", "over-limit cart:s:{1}:unsaved",
			"over-limit lock:l:{k}:queue", "over-limit hotkey:{h}:v1:500x10:slice:1", "over-limit stock:s:{1}:dead:ledger",
		}, aboutKeys(s.audit(audit.Config{})))
	})
}

func TestFindsAJournalsBacklog(t *testing.T) {
	onBoth(t, func(s site) {
		store, err := stock.New(s.client, stock.Config{Name: "s", Journal: true, Shards: 1, RedisTimeout: patience})
		require.NoError(s, err)
		defer store.Close()
		require.NoError(s, store.Create(s.Context(), stock.Item{SKU: "cake", Units: 100}))
		for i := range 10 {
			_, err := store.Deduct(s.Context(), stock.Order{ID: strconv.Itoa(i), Buyer: "ada", Lines: []stock.Line{{SKU: "cake", Units: 1}}})
			require.NoError(s, err)
		}
		var journal string
		for _, key := range s.Keys(s, "stock:") {
			if typ, _ := s.do("TYPE", key).ToString(); typ == "stream" {
				journal = key
			}
		}
		assert.Empty(s, aboutKeys(s.audit(audit.Config{MaxBacklog: 30})))
		assert.Equal(s, []string{"over-limit " + journal}, aboutKeys(s.audit(audit.Config{MaxBacklog: 18})))
		assert.Equal(s, []string{"over-limit " + journal + "!"}, aboutKeys(s.audit(audit.Config{MaxBacklog: 10})))
	})
}

func TestFindsKeysThatExpireTogether(t *testing.T) {
	onBoth(t, func(s site) {
		s.fill("session:", 1000, 1, "EX", "7200")
		s.fill("few:", 999, 1, "EX", "7200")
		s.loadMany(cache.Config[int, string]{Name: "lockstep", TTL: 2 * time.Hour, Jitter: -1}, 1200)
		s.loadMany(cache.Config[int, string]{Name: "lockstep-stale", TTL: 2 * time.Hour, StaleIfError: 1000 * time.Hour, Jitter: -1}, 1200)
		// Redis drops these within one bucket too, but they go stale far apart.
		s.loadMany(cache.Config[int, string]{Name: "jittered-stale", TTL: time.Hour, StaleIfError: 1000 * time.Hour}, 1200)
		s.fill("cart:s:{1}:c:", 1200, 1, "EX", "7200")
		// The narrowest jitter that a Loader has by default, with over 1,000 in two buckets.
		for i := range 100 {
			s.fill(fmt.Sprintf("spread:%d:", i), 60, 1, "EX", strconv.Itoa(9000+10*i))
		}
		assert.ElementsMatch(s, []string{
			"expire-together session:", "expire-together cache:lockstep:", "expire-together cache:lockstep-stale:",
		}, aboutKeys(s.audit(audit.Config{})))
	})
}

func TestSumsByPrefixAndByExpiry(t *testing.T) {
	onBoth(t, func(s site) {
		s.fill("cache:product:", 300, 1000, "EX", "500")
		s.fill("session:", 200, 10, "EX", "100000")
		s.fill("plain", 7, 10)
		s.do("SET", "session:last", "v", "PXAT", "9000000000000000")

		report := s.audit(audit.Config{})
		require.Len(s, report.Prefixes, 3)
		for i, want := range []audit.Prefix{{Name: "cache:product:", Keys: 300}, {Name: "session:", Keys: 201}, {Name: "(no prefix)", Keys: 7}} {
			want.Bytes = report.Prefixes[i].Bytes
			assert.Equal(s, want, report.Prefixes[i])
		}
		assert.InEpsilon(s, 300*1100, report.Prefixes[0].Bytes, 0.1)
		assert.Subset(s, report.Expiries, []audit.Expiry{{WithinSeconds: 600, Keys: 300}, {WithinSeconds: 2 * 86400, Keys: 200}, {Keys: 1}})
		var keys int64
		for i, n := range report.Nodes {
			assert.Equal(s, s.Addrs()[i], n.Addr)
			keys += n.Keys
		}
		assert.EqualValues(s, 508, keys)
	})
}

func TestTheReportStaysSmall(t *testing.T) {
	onBoth(t, func(s site) {
		s.fill("cache:a:", 500, 1)
		s.do("SET", "cache:a:largest", text(5000))
		for i := range 30 {
			s.fill(fmt.Sprintf("p%d:", i), 1, 1)
		}
		report := s.audit(audit.Config{})
		assert.Len(s, found(report, audit.NoTTL), 20)
		assert.Equal(s, "no-ttl cache:a:largest", found(report, audit.NoTTL)[0])
		assert.Equal(s, map[audit.Kind]int64{audit.NoTTL: 481}, report.Unlisted)
		require.Len(s, report.Prefixes, 21)
		assert.Equal(s, "(other)", report.Prefixes[20].Name)
		assert.EqualValues(s, 11, report.Prefixes[20].Keys)
	})
}

func TestKeyNamesStayText(t *testing.T) {
	t.Parallel()
	s := ownSite(t, redistest.Single)
	name := "cache:\x1b[2J\n\xff\u202e \"é\\:"
	s.do("SET", name, "v")
	s.do("SET", "\x1b\xfe:1", "v")
	s.do("ZADD", "hotkey:{h}:v1:ranking", "5", name)
	report := s.audit(audit.Config{SetTTL: true, Sample: func(context.Context) ([]hotkey.Entry, error) {
		return []hotkey.Entry{{Key: name, Count: 9}}, nil
	}})

	const want = `"cache:\x1b[2J\x0a\xff\xe2\x80\xae \"é\\:"`
	assert.Equal(t, []string{"no-ttl " + want}, aboutKeys(report))
	assert.Equal(t, []string{want}, report.Repairs[0].Examples)
	assert.Equal(t, []audit.HotKey{{Key: want, Hits: 9}, {Key: want, Hits: 5, Detector: "h"}}, report.HotKeys)

	encoded, err := json.Marshal(report)
	require.NoError(t, err)
	var decoded audit.Report
	require.NoError(t, json.Unmarshal(encoded, &decoded))
	assert.Equal(t, report.Findings, decoded.Findings)
	assert.Equal(t, report.Prefixes, decoded.Prefixes)
}
