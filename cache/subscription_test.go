package cache_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// awaitLocalHit returns once the instance answers for row 1 from memory.
func (f *fixture) awaitLocalHit(l *loader, want string) {
	f.Helper()
	before := l.Stats().LocalHits
	f.await("a local hit", func() bool {
		f.expect(l.Get, 1, want)
		return l.Stats().LocalHits > before
	})
}

func TestResubscribingDiscardsLocalLevel(t *testing.T) {
	eachFault(t, func(f *fixture, fault func(*redistest.Link)) {
		a := f.instance()
		b, link := f.linked(impatient)
		f.awaitLocalHit(b, "v1")
		fault(link)
		f.change(a, "v2")
		f.awaitSubscribed(b, false)

		link.Restore()
		f.awaitSubscribed(b, true)
		f.awaitLocalHit(b, "v2")
		f.change(a, "v3")
		f.awaitValue(b, 1, "v3")
	})
}

func TestKilledSubscriptionIsReplaced(t *testing.T) {
	t.Parallel()
	for name, resp2 := range map[string]bool{"RESP2": true, "RESP3": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, redistest.Start(t, redistest.Single))
			options := f.srv.ClientOption()
			options.AlwaysRESP2, options.DisableCache = resp2, resp2
			client, err := rueidis.NewClient(options)
			require.NoError(f, err)
			f.Cleanup(client.Close)
			a, b := f.instance(), f.instanceOn(client)
			f.awaitLocalHit(b, "v1")

			for _, value := range []string{"v2", "v3"} {
				// No message tells of this change, as if it had fallen into the gap.
				f.db.set(1, "unheard "+value)
				f.evict(1)
				f.srv.OnEach(f, "CLIENT", "KILL", "TYPE", "pubsub")
				f.awaitValue(b, 1, "unheard "+value)
				f.awaitLocalHit(b, "unheard "+value)
				f.change(a, value)
				f.awaitValue(b, 1, value)
			}
		})
	}
}

func TestDeafInstanceKeepsNoCopies(t *testing.T) {
	everywhere(t, func(f *fixture) {
		var deaf atomic.Bool
		a, b := f.instance(), f.instanceOn(filteredClient{f.client, func(rueidis.PubSubMessage) bool { return !deaf.Load() }})
		f.awaitLocalHit(b, "v1")
		deaf.Store(true)
		f.awaitSubscribed(b, false)
		for _, value := range []string{"v2", "v3"} {
			f.change(a, value)
			f.expect(b.Get, 1, value)
		}

		deaf.Store(false)
		f.awaitLocalHit(b, "v3")
	})
}

func TestLocalLevelOutlivesRedis(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, link := f.linked()
		f.expect(a.Get, 1, "v1")
		link.Cut()
		f.awaitSubscribed(a, false)
		f.expect(a.Get, 1, "v1")
		assert.Equal(f, 1, f.db.loads(1))
	})
}

func TestLocalTTLCountsFromTheRead(t *testing.T) {
	everywhere(t, func(f *fixture) {
		const localTTL = 100 * time.Millisecond
		a := f.instance()
		f.expect(a.Get, 1, "v1")
		client, reply := f.delayReply(f.lagging())
		b := f.instanceOn(client, func(c *config) { c.LocalTTL = localTTL })
		slow := f.get(b.Get, 1)
		reply.await()
		f.change(a, "v2")
		time.Sleep(localTTL)
		reply.open()
		slow.value()
		f.expect(b.Get, 1, "v2")

		f.change(a, "v3")
		time.Sleep(localTTL)
		f.expect(b.Get, 1, "v3")
	})
}
