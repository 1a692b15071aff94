package link_test

import (
	"context"
	"sync"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// hooked calls subscribed after each batch of SUBSCRIBEs, which a Tap does not see.
type hooked struct {
	rueidis.Client
	subscribed func()
}

func (h *hooked) Dedicate() (rueidis.DedicatedClient, func()) {
	conn, release := h.Client.Dedicate()
	return hookedConn{conn, h.subscribed}, release
}

type hookedConn struct {
	rueidis.DedicatedClient
	subscribed func()
}

func (c hookedConn) DoMulti(ctx context.Context, commands ...rueidis.Completed) []rueidis.RedisResult {
	if commands[0].Commands()[0] == "SUBSCRIBE" {
		defer c.subscribed()
	}
	return c.DedicatedClient.DoMulti(ctx, commands...)
}

func TestASubscriberThatLeavesAtOnceDoesNotMakeTheNextOneDeaf(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	reached, goOn := make(chan struct{}), make(chan struct{})
	client := &hooked{Client: srv.Client(t), subscribed: sync.OnceFunc(func() {
		close(reached)
		<-goOn
	})}
	first := listenOn(t, srv, client, "first")
	next(t, reached)
	second := listenOn(t, srv, client, "second")
	first.stop()
	close(goOn)

	assert.Equal(t, link.Live, next(t, second.states))
	second.hears("text")
}
