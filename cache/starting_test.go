package cache_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/peers"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// slowJoiner returns a client on which the fixture's cache joins only the roll of the
// primary that pick names. Each call of joinNext has it join one more, if any is left.
func (f *fixture) slowJoiner(pick func(*link.View) int) (_ rueidis.Client, joinNext func()) {
	owner := service.New()
	f.Cleanup(func() { _ = owner.Close(service.Shutdown{}) })
	view, err := link.Open(owner, f.client).Known(f.Context())
	require.NoError(f, err)

	turns, rolls := make(chan struct{}, len(view.Servers)), map[string]func(){}
	for i, server := range view.Servers {
		if i != pick(view) {
			rolls["cache:"+f.name+":"+server.Tag+":roll"] = sync.OnceFunc(func() {
				select {
				case <-turns:
				case <-f.Context().Done():
				}
			})
		}
	}
	client := redistest.TapAll(f.srv.Client(f), func(_ context.Context, cmds [][]string, send func()) error {
		for roll, awaitTurn := range rolls {
			if mentions(cmds, roll) {
				awaitTurn()
			}
		}
		send()
		return nil
	})
	var let atomic.Int64
	return client, func() {
		if n := let.Add(1); int(n) <= len(rolls) {
			turns <- struct{}{}
			assert.Eventually(f, func() bool { return int64(peers.Of(f.name)[0].Redis.Openings()) > n }, patience, time.Millisecond)
		}
	}
}

func TestNewInstanceScansAPrimaryWhileItJoinsTheOthers(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		client, joinNext := f.slowJoiner(func(*link.View) int { return 0 })
		l := f.start(redistest.Tap(client, func(_ context.Context, cmds [][]string, send func()) error {
			if mentions(cmds, f.id(1)+"*") {
				for range f.srv.Addrs() {
					joinNext()
				}
			}
			send()
			return nil
		}))
		require.NoError(f, l.InvalidatePrefix(f.Context(), "1"))
	})
}

func TestNewInstanceUsesADependantWhileItJoinsTheRolls(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		rows := f.instance()
		f.expect(f.instance(on(rows)).Get, 1, "[v1]")
		require.NoError(f, rows.Close())

		log := entry.NewKeyspace(f.name).Log()
		client, joinNext := f.slowJoiner(func(v *link.View) int { return v.Owner(log) })
		var readings atomic.Int64
		alone := f.instanceOn(redistest.Tap(client, func(_ context.Context, cmds [][]string, send func()) error {
			// The first reading is overtaken by the joining of its own primary.
			if mentions(cmds, log) && readings.Add(1) > 1 {
				joinNext()
			}
			send()
			return nil
		}), named("-up"))
		f.expect(alone.Get, 1, "[v1]")
	})
}

func TestNewInstanceDoesNotTakeItselfForTheRelease(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		var scanned atomic.Bool
		l := f.start(redistest.TapAll(f.srv.Client(f), func(_ context.Context, cmds [][]string, send func()) error {
			if cmds[0][0] == "SUBSCRIBE" && strings.HasSuffix(cmds[0][1], ":roll") {
				time.Sleep(50 * time.Millisecond) // a slow way, on which a Clear can get ahead
			}
			if mentions(cmds, f.name+":*") {
				scanned.Store(true)
			}
			send()
			return nil
		}))
		f.awaitSubscribed(l, true)
		require.NoError(f, l.Clear(f.Context()))
		assert.False(f, scanned.Load())
	})
}
