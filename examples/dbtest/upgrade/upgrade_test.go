// Package upgrade_test takes a running shop from the first release to today's library, by the steps in CHANGELOG.md.
package upgrade_test

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/hotkey"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/internal/testkit/released"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

func TestMain(m *testing.M) {
	defer dbtest.Stop()
	m.Run()
}

// releasedACL is what the first release's manual gives a user of all six packages.
const releasedACL = `+ping +eval +evalsha +time +client|tracking +cluster|slots +cluster|shards +asking
	~cache:* &cache:* ~bloom:* &bloom:* ~hotkey:* ~lock:* &lock:* ~stock:* ~cart:*
	+subscribe +publish +get +set +del +unlink +pexpire +pttl +scan +exists +touch +setbit +setrange +bitop +hset +hmget +hdel +hincrby
	+zincrby +zrevrange +zremrangebyrank +zunionstore +zadd +zcard +zrange +zrangebyscore +zrem +zscore +mget +mset +hget +hgetall +hvals
	+lindex +ltrim +rpush +xadd +xrange +xtrim +zrangebylex +zremrangebyscore +getrange +persist`

// rounds is the least that each worker does in each stage.
const rounds = 5

// story is one shop, its traffic, and what that traffic has been told.
type story struct {
	fleet
	srv    *redistest.Server
	d      dbtest.Database
	db     *sql.DB
	client rueidis.Client
	today  atomic.Pointer[today]

	catalog catalog
	sale    sale
	visits  int64        // rounds of shop
	token   atomic.Int64 // of the lock's last writer
}

func TestUpgradeUnderLoad(t *testing.T) {
	oldProgram, newProgram := released.Build(t, "testdata/shop"), filepath.Join(t.TempDir(), "shop.exe")
	output, err := exec.Command("go", "build", "-buildvcs=false", "-o", newProgram, "./testdata/shop").CombinedOutput()
	require.NoError(t, err, "%s", output)
	for _, kind := range []redistest.Kind{redistest.Single, redistest.Cluster} {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			newStory(t, kind).upgrade(oldProgram, newProgram)
		})
	}
	t.Run("straight to the ledger", func(t *testing.T) {
		t.Parallel()
		newStory(t, redistest.Single).importBesideARelay(oldProgram)
	})
}

// importBesideARelay is a deploy whose new instance calls Import and Open while an old one still sells and relays.
func (s *story) importBesideARelay(oldProgram string) {
	old := s.launch("old", oldProgram, true)
	s.serve(old)
	sellAndRelay := func(n int) {
		s.rush(n)
		await(s.t, "the relay has all", func() bool { return ask[int64](old, "Sale.Lag", false) == 0 })
	}
	sellAndRelay(1)
	s.prepare()
	s.importEvents()
	sellAndRelay(2)

	_, err := ledger.Open(s.t.Context(), s.client, s.db, ledgerConfig)
	require.ErrorContains(s.t, err, "call Import again")
	for i := range 20 { // the buyers of all shards
		require.Equal(s.t, "ErrUnreadable", ask[string](old, "Sale.Deduct", orderOf(fmt.Sprint("late-", i), "bread", 1)))
	}
	s.importEvents()
	s.checkBooks(s.openLedger())
}

// prepare takes the changelog's steps 1 to 3.
func (s *story) prepare() {
	s.allow(todaysACL(s.t))
	s.srv.OnEach(s.t, "CONFIG", "SET", "maxmemory-policy", "volatile-lru")
	s.d.Exec(s.t, "ALTER TABLE shopcache_demo_carts MODIFY data MEDIUMBLOB NOT NULL")
}

func (s *story) upgrade(oldProgram, newProgram string) {
	t := s.t
	t.Log("The release fills Redis and the database.")
	old1, old2 := s.launch("old 1", oldProgram, true), s.launch("old 2", oldProgram, true)
	s.serve(old1, old2)
	ask[none](old1, "Catalog.Rebuild", false)
	stops := []func(){
		s.keep("reprice", s.reprice), s.keep("browse", s.browse), s.keep("insert", s.insert),
		s.keep("rush", s.rush), s.keep("check out", s.checkOut), s.keep("shop", s.shop), s.keep("compete", s.compete),
	}
	s.run(rounds)
	require.Zero(t, s.sale.refusals.Load())

	t.Log("Steps 1 to 3: prepare Redis and the database.")
	s.prepare()

	t.Log("Step 4: new instances start beside the old ones.")
	new1 := s.launch("new 1", newProgram, false)
	s.serve(old1, old2, new1)
	s.run(rounds)
	s.allow("~outbox:*")
	s.today.Store(openToday(t, s.client, s.db))
	stops = append(stops, s.keep("discount", s.discount))
	ask[none](old1, "Catalog.Search", 600)
	ask[none](new1, "Catalog.Search", 600)
	s.run(2 * rounds)
	for _, in := range s.all() {
		await(t, in.name+" adds up both versions' hits", func() bool { return ask[bool](in, "Catalog.IsHot", "cake") })
	}
	s.paused(func() { s.changeUnderTiles(new1) })
	s.paused(func() { s.changeUnderTiles(old2) })
	require.Positive(t, s.sale.refusals.Load())

	t.Log("Step 5: the old ones go, one of them with no warning.")
	s.drain(old1)
	old1.stop()
	new2 := s.launch("new 2", newProgram, false)
	s.serve(old2, new1, new2)
	s.run(rounds)
	s.drain(old2)
	old2.process.Kill()
	s.run(rounds)

	t.Log("Step 6: the ledger takes over from the shop's own relay.")
	for _, in := range s.all() {
		ask[none](in, "Sale.StopRelay", false)
	}
	s.importEvents()
	books := s.openLedger()
	require.NoError(t, books.Store().RemoveConsumer(t.Context(), "books"))
	s.resendFirstCalls()
	s.run(rounds)
	for _, stop := range stops {
		stop()
	}

	t.Log("All is as the callers were told.")
	s.awaitCatalog()
	s.checkBooks(books)
	ranking := ask[[]hotkey.Entry](new2, "Catalog.Ranking", 1)
	require.Len(t, ranking, 1)
	assert.InDelta(t, 1200, ranking[0].Count, 300) // it decays
	for _, denials := range s.srv.OnEach(t, "ACL", "LOG") {
		entries, _ := denials.ToAny()
		assert.Empty(t, entries, "the ACL refused commands")
	}

	t.Log("The database alone has all of it too.")
	require.NoError(t, s.today.Load().carts.Flush(t.Context()))
	new1.stop()
	new2.stop()
	require.NoError(t, books.Close())
	require.NoError(t, s.today.Load().close())
	s.srv.OnEach(t, "FLUSHALL")
	s.checkBooks(s.openLedger())
	ada, err := openToday(t, s.client, s.db).carts.Get(t.Context(), "ada")
	require.NoError(t, err)
	s.checkCart(ada)
	for _, w := range s.workers {
		t.Log(w.name, w.rounds.Load(), "rounds")
	}
}

func newStory(t *testing.T, kind redistest.Kind) *story {
	s := &story{fleet: fleet{t: t}, d: dbtest.New(t, sqldb.MySQL)}
	s.srv = redistest.Start(t, kind, "--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru")
	option := s.srv.ClientOption()
	if option.TLSConfig != nil {
		t.Skip("the shop has no TLS")
	}
	s.allow("on >secret " + releasedACL)
	if reply, _ := s.srv.OnEach(t, "COMMAND", "LIST", "FILTERBY", "PATTERN", "client|setinfo")[0].AsStrSlice(); len(reply) > 0 {
		s.allow("+client|setinfo")
	}
	option.Username, option.Password = "shop", "secret"
	client, err := rueidis.NewClient(option)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	s.client, s.db = client, s.d.Open(t)

	s.d.Exec(t,
		"CREATE TABLE products (id INT PRIMARY KEY, cents INT NOT NULL)",
		"CREATE TABLE discount AS SELECT 0 AS cents",
		"CREATE TABLE events (id VARBINARY(64) PRIMARY KEY, position BIGINT NOT NULL, record BLOB NOT NULL)",
		`CREATE TABLE shopcache_demo_carts (shop VARBINARY(128), owner VARBINARY(256), version BIGINT NOT NULL,
			updated_at BIGINT NOT NULL, data VARBINARY(2048) NOT NULL, PRIMARY KEY (shop, owner))`)
	for id := range repriced {
		s.d.Exec(t, fmt.Sprintf("INSERT INTO products VALUES (%d, 0)", id))
	}
	s.sale.orders, s.sale.levels = map[string]stock.State{}, map[string]stock.Level{"bread": {Available: 1_000_000}}
	return s
}

func (s *story) launch(name, program string, old bool) *instance {
	in := &instance{t: s.t, name: name, old: old}
	in.start(program, s.srv.Addrs()[0], s.d.DSN)
	return in
}

func (s *story) allow(rules string) {
	s.srv.OnEach(s.t, append([]string{"ACL", "SETUSER", "shop"}, strings.Fields(rules)...)...)
}

// todaysACL returns the rules that the changelog says to add.
func todaysACL(t *testing.T) string {
	changelog, err := os.ReadFile("../../../CHANGELOG.md")
	require.NoError(t, err)
	found := regexp.MustCompile("ACL SETUSER shop ([^`\n]+)").FindSubmatch(changelog)
	require.NotNil(t, found)
	return string(found[1])
}
