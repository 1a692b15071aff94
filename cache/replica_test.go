package cache_test

import (
	"log/slog"
	"net"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func readingFrom(replicas rueidis.Client) option {
	return func(c *config) { c.ReplicaClient, c.MinReplicas = replicas, -1 }
}

// replicated is a server of the test's own, with a replica for each primary.
type replicated struct {
	*fixture
	replicas rueidis.Client
	nodes    []rueidis.Client // one for each replica
}

// newReplicated stands in for Sentinel with a client that is aimed at the replica.
func newReplicated(t *testing.T, kind redistest.Kind) replicated {
	srv := redistest.Start(t, kind)
	r := replicated{fixture: newFixture(t, srv)}
	srv.AddReplicas(t)
	connect := func(option rueidis.ClientOption) rueidis.Client {
		option.Password, option.TLSConfig = srv.ClientOption().Password, srv.ClientOption().TLSConfig
		client, err := rueidis.NewClient(option)
		require.NoError(t, err)
		t.Cleanup(client.Close)
		return client
	}
	for _, reply := range srv.OnEach(t, "INFO", "replication") {
		info, err := reply.ToString()
		require.NoError(t, err)
		at := regexp.MustCompile(`slave0:ip=([^,]+),port=(\d+)`).FindStringSubmatch(info)
		require.NotNil(t, at, info)
		r.nodes = append(r.nodes, connect(rueidis.ClientOption{InitAddress: []string{net.JoinHostPort(at[1], at[2])}, ForceSingleClient: true}))
	}
	if r.replicas = r.nodes[0]; kind == redistest.Cluster {
		// A replica is listed once the others have heard that it has data.
		keys, _ := r.db.fill(20, "v")
		r.getMany(r.instance(), keys...).value()
		r.await("the Cluster to list its replicas", func() bool {
			return !slices.ContainsFunc(srv.OnEach(t, "CLUSTER", "SLOTS"), func(reply rueidis.RedisMessage) bool {
				ranges, _ := reply.ToArray()
				return slices.ContainsFunc(ranges, func(slots rueidis.RedisMessage) bool {
					fields, _ := slots.ToArray()
					return len(fields) < 4
				})
			})
		})
		r.replicas = connect(rueidis.ClientOption{InitAddress: srv.Addrs(), ReplicaOnly: true})
	}
	return r
}

func (r replicated) onReplicas(words ...string) (replies string) {
	r.Helper()
	for _, node := range r.nodes {
		reply, err := node.Do(r.Context(), node.B().Arbitrary(words...).Build()).ToString()
		require.NoError(r, err)
		replies += reply
	}
	return replies
}

func (f *fixture) awaitReplicaRead(l *loader, want string) {
	f.Helper()
	before := l.Stats().ReplicaReads
	f.await("a read from a replica", func() bool {
		f.expect(l.Get, 1, want)
		return l.Stats().ReplicaReads > before
	})
}

func TestRealReplicas(t *testing.T) {
	t.Parallel()
	for _, kind := range []redistest.Kind{redistest.Single, redistest.Cluster} {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			r := newReplicated(t, kind)
			r.takeReadsOffThePrimary()
			r.hideLag()
			r.survivePause()
		})
	}
}

func (r replicated) takeReadsOffThePrimary() {
	primary, toPrimary := r.counting(r.client, 1)
	replicas, toReplicas := r.counting(r.replicas, 1)
	a := r.instanceOn(primary, noLocal, readingFrom(replicas))
	r.expect(a.Get, 1, "v1")
	assert.Zero(r, toReplicas.Load(), "a first read")
	r.awaitReplicaRead(a, "v1")

	toPrimary.Store(0)
	r.onReplicas("CONFIG", "RESETSTAT")
	for range 20 {
		r.expect(a.Get, 1, "v1")
	}
	assert.Zero(r, toPrimary.Load())
	assert.Contains(r, r.onReplicas("INFO", "commandstats"), "cmdstat_get:calls=20,")

	toReplicas.Store(0)
	r.expect(a.Strict().Get, 1, "v1")
	r.change(a, "v2")
	r.expect(a.Get, 1, "v2")
	assert.Zero(r, toReplicas.Load(), "a Strict read and a miss")
}

func (r replicated) hideLag() {
	a, b := r.instance(noLocal, readingFrom(r.replicas)), r.instance(noLocal, readingFrom(r.replicas))
	r.awaitReplicaRead(a, "v2")
	r.awaitReplicaRead(b, "v2")
	r.onReplicas("CLIENT", "PAUSE", "600000", "WRITE") // they answer reads, and apply nothing

	before := a.Stats().ReplicaReads
	r.change(a, "v3")
	for range 4 {
		r.expect(a.Get, 1, "v3")
	}
	require.NoError(r, a.Write(r.Context(), 1, r.commit("v4")))
	r.awaitValue(b, 1, "v4")
	for range 4 {
		r.expect(a.Get, 1, "v4")
		r.expect(b.Get, 1, "v4")
	}
	assert.Equal(r, before, a.Stats().ReplicaReads)
	lagging, err := r.replicas.Do(r.Context(), r.replicas.B().Get().Key(r.id(1)).Build()).ToString()
	require.NoError(r, err)
	assert.Contains(r, lagging, `"v2"`)

	r.onReplicas("CLIENT", "UNPAUSE")
	r.awaitReplicaRead(a, "v4")
}

func (r replicated) survivePause() {
	a := r.instance(noLocal, readingFrom(r.replicas), func(c *config) { c.RedisTimeout = 1500 * time.Millisecond })
	r.awaitReplicaRead(a, "v4")
	for i := range r.nodes {
		r.srv.PauseReplicas(r, i)
	}
	r.expect(a.Get, 1, "v4")
	assert.Zero(r, a.Stats().Loads, "the primary answered")
	r.change(a, "v5")
	r.expect(a.Get, 1, "v5")
	for i := range r.nodes {
		r.srv.ResumeReplicas(r, i)
	}
	r.awaitReplicaRead(a, "v5")
}

// In the tests below, a second client of the primary plays a replica with no lag.

func TestDeadReplicasAreSkippedAndFoundAgain(t *testing.T) {
	everywhere(t, func(f *fixture) {
		replicas, link := f.srv.Link(f)
		logs := &journal{level: slog.LevelWarn}
		a := f.instance(noLocal, readingFrom(replicas), logs.attach)
		f.awaitReplicaRead(a, "v1")
		link.Cut()
		f.await("the breaker", func() bool {
			f.expect(a.Get, 1, "v1")
			return len(logs.all()) > 0
		})
		assert.Zero(f, a.Stats().OpenBreakers, "of primaries")
		link.Restore()
		f.awaitReplicaRead(a, "v1")
		assert.Equal(f, 1, f.db.loads(1))
	})
}

func TestReplicaReplyInFlightLosesToOwnWrite(t *testing.T) {
	eachChange(t, func(f *fixture, change func(*loader)) {
		replicas, reply := f.delayReply(f.client)
		a := f.instance(noLocal, readingFrom(replicas))
		f.expect(a.Get, 1, "v1")
		f.expect(a.Get, 1, "v1")
		first := f.get(a.Get, 1)
		reply.await()
		change(a)
		second := f.get(a.Get, 1)
		reply.open()
		assert.Equal(f, "v1", first.value())
		assert.Equal(f, "v2", second.value())
	})
}

func TestUnsubscribedInstanceReadsThePrimary(t *testing.T) {
	everywhere(t, func(f *fixture) {
		var deaf atomic.Bool
		client := filteredClient{f.client, func(rueidis.PubSubMessage) bool { return !deaf.Load() }}
		a := f.instanceOn(client, noLocal, readingFrom(f.client))
		f.awaitReplicaRead(a, "v1")
		deaf.Store(true)
		f.awaitSubscribed(a, false)
		before := a.Stats().ReplicaReads
		for range 3 {
			f.expect(a.Get, 1, "v1")
		}
		assert.Equal(f, before, a.Stats().ReplicaReads)
	})
}
