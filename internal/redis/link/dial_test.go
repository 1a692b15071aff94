package link_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// movingClient's first connection leads to the old primary and is slow to come. The others lead to its heir.
type movingClient struct {
	rueidis.Client
	old     rueidis.Client
	dialled atomic.Bool
	thawed  chan struct{}
	dropped chan struct{} // closed with the first connection
}

type noticedConn struct {
	rueidis.DedicatedClient
	onClose func()
}

func (c noticedConn) Close() {
	c.DedicatedClient.Close()
	c.onClose()
}

func (c *movingClient) Dedicate() (rueidis.DedicatedClient, func()) {
	if c.dialled.Swap(true) {
		return c.Client.Dedicate()
	}
	<-c.thawed
	conn, release := c.old.Dedicate()
	return noticedConn{conn, sync.OnceFunc(func() { close(c.dropped) })}, release
}

func TestASlowDialDoesNotLeadBackToTheOldPrimary(t *testing.T) {
	t.Parallel()
	old, heir := redistest.Start(t, redistest.Single), redistest.Start(t, redistest.Single)
	client := &movingClient{Client: heir.Client(t), old: old.Client(t), thawed: make(chan struct{}), dropped: make(chan struct{})}
	svc := service.New()
	server := link.Open(svc, client).View().Servers[0]
	t.Cleanup(func() { _ = svc.Close(service.Shutdown{}) })

	require.NoError(t, server.Do(t.Context(), command.Command{Name: "PING"}).Error())
	found := server.Facts()
	close(client.thawed)
	select {
	case <-client.dropped:
	case <-found.Replaced:
	}
	assert.Equal(t, found.Identity, server.Facts().Identity)
}

func TestOneCallersDeadlineFailsNobodyElseOnTheConnection(t *testing.T) {
	t.Parallel()
	svc := service.New()
	server := link.Open(svc, redistest.Start(t, redistest.Single).Client(t)).View().Servers[0]
	t.Cleanup(func() { _ = svc.Close(service.Shutdown{}) })
	conn, err := server.Conn(t.Context())
	require.NoError(t, err)
	defer conn.Release()

	time.Sleep(150 * time.Millisecond) // past the link's first visit, which would share the connection
	hasty, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	require.Error(t, conn.Do(hasty, command.Command{Name: "BLPOP", Keys: []string{"nothing"}, Args: []string{"0.5"}}).Error())
	assert.NoError(t, conn.Do(t.Context(), command.Command{Name: "PING"}).Error())
}

func TestATimeoutCostsNoOtherConnection(t *testing.T) {
	t.Parallel()
	svc := service.New()
	server := link.Open(svc, redistest.Start(t, redistest.Single).Client(t)).View().Servers[0]
	t.Cleanup(func() { _ = svc.Close(service.Shutdown{}) })
	over, cancel := context.WithDeadline(t.Context(), time.Now())
	defer cancel()
	// sharedAfter times out on a connection, and returns the one that is shared from then on.
	sharedAfter := func(get func(context.Context) (*link.Conn, error), timeouts int) *link.Conn {
		conn, err := get(t.Context())
		require.NoError(t, err)
		for range timeouts {
			require.ErrorIs(t, conn.Do(over, command.Command{Name: "PING"}).Error(), context.DeadlineExceeded)
		}
		conn.Release()
		shared, err := server.Conn(t.Context())
		require.NoError(t, err)
		shared.Release()
		return shared
	}

	for _, get := range []func(context.Context) (*link.Conn, error){server.Conn, server.Exclusive} {
		kept := false
		for try := 0; try < 5 && !kept; try++ { // on a busy machine, the link's own visit can time out
			kept = sharedAfter(get, 0) == sharedAfter(get, 1)
		}
		assert.True(t, kept)
	}
	assert.NotSame(t, sharedAfter(server.Conn, 0), sharedAfter(server.Conn, 1000), "abandoned calls must not fill the client's ring")
}
