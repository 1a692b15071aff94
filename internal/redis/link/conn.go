package link

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
)

// Conn is a connection to one Redis process. It never reconnects and follows no redirect.
type Conn struct {
	// Epoch is that of the server's Facts when the connection was made.
	Epoch uint64

	server    *Server
	wire      rueidis.DedicatedClient
	exclusive bool
	abandoned atomic.Int64 // calls that have given up since the last visit was answered

	// The server's mutex guards these.
	users   int
	rested  time.Time // when it last became idle
	retired bool      // it is closed when its last user has left
}

// Send pipelines commands, and sends none twice. A connection that has broken, or
// that leads to a demoted primary, is not handed out again.
func (c *Conn) Send(ctx context.Context, commands ...command.Command) []rueidis.RedisResult {
	results := command.SendOnce(ctx, c.wire, commands...)
	for i := range results {
		err := command.Failed(&results[i])
		switch {
		case err == nil:
			continue
		case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled):
			c.server.suspect(c)
		case !command.Replied(err) || command.Replied(err, "READONLY", "UNBLOCKED"):
			c.server.distrust(c)
		default:
			continue
		}
		break
	}
	return results
}

// Do sends one command, and a script that the server lacks a second time with its source.
func (c *Conn) Do(ctx context.Context, cmd command.Command) rueidis.RedisResult {
	result := c.Send(ctx, cmd)[0]
	if command.Replied(result.Error(), "NOSCRIPT") {
		cmd.WithSource = true
		result = c.Send(ctx, cmd)[0]
	}
	return result
}

// Recount asks the server how many replicas are attached now. It needs an exclusive connection.
func (c *Conn) Recount(ctx context.Context) error { return c.server.examine(ctx, c) }

// Release ends the caller's use.
func (c *Conn) Release() {
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	c.users--
	if c.retired {
		s.retire(c)
	} else if c.exclusive {
		s.rest(c)
	}
	if c.exclusive {
		<-s.places
	}
}

// dedicate opens a connection to the server's present address. It may block for the
// client's dial timeout.
func (s *Server) dedicate() rueidis.DedicatedClient {
	client := s.link.client
	if client.Mode() != rueidis.ClientModeCluster {
		wire, _ := client.Dedicate()
		return wire
	}
	// The client's own map of slots can lag behind the view, so the address comes first.
	if node := client.Nodes()[s.Addr()]; node != nil {
		wire, _ := node.Dedicate()
		return wire
	}
	wire, _ := client.Dedicate()
	return pinned{wire, s.Tag}
}

// pinned leads to the primary that the client takes for the owner of a tag. It is for a
// node that the client does not know yet, or under another name. If the client is wrong,
// the MOVED that follows sets it right, or else correct does.
type pinned struct {
	rueidis.DedicatedClient
	tag string
}

// correct makes the client read the Cluster's slots again, after it has led to a server
// that cannot be used. A demoted primary is turned down before it can answer MOVED, and
// the only other thing that makes rueidis look again is a command on a broken connection.
func (p pinned) correct(ctx context.Context) {
	_ = p.Do(ctx, p.B().Arbitrary("QUIT").Build())
	_ = p.Do(ctx, p.B().Arbitrary("PING").Build())
}

func (p pinned) Do(ctx context.Context, c rueidis.Completed) rueidis.RedisResult {
	return p.DedicatedClient.Do(ctx, c.SetSlot(p.tag))
}

func (p pinned) DoMulti(ctx context.Context, commands ...rueidis.Completed) []rueidis.RedisResult {
	for i := range commands {
		commands[i] = commands[i].SetSlot(p.tag)
	}
	return p.DedicatedClient.DoMulti(ctx, commands...)
}
