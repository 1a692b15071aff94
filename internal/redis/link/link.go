// Package link holds what everything opened on one Redis client shares: one view of
// the servers, the connections to them, one subscription, one heartbeat and one clock.
//
// The link has connections of its own because a connection speaks to one process
// for as long as it lasts. It asks each new one who is there, and so learns of a
// failover or a restart before any command can reach the new server.
//
// A subscription can die without a word: the network goes silent, or a failover
// leaves it on a server that no longer gets the messages. So the link keeps
// publishing to a channel of its own, through every primary, and believes in the
// subscription only while those heartbeats come back.
package link

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/internal/service"
)

// Link is the shared part of one client. It is safe for concurrent use.
type Link struct {
	client rueidis.Client
	svc    *service.Service
	clock  clock
	view   atomic.Pointer[View]
	hub    *hub
	// readings shares readings of the layout, and troubled asks for one soon.
	readings *batch.Queue[struct{}, topology.Layout]
	troubled service.Signal
	adopting sync.Mutex

	shared bool
	users  int // guarded by the mutex of links
}

var links = struct {
	sync.Mutex
	byClient map[rueidis.Client]*Link
}{byClient: map[rueidis.Client]*Link{}}

// Open returns the client's link, which lasts until the last of its owners stops.
func Open(owner *service.Service, client rueidis.Client) *Link {
	// A wrapper that is a struct with a function in it cannot be a map's key, or be told from another.
	shared := reflect.ValueOf(client).Comparable()

	links.Lock()
	defer links.Unlock()
	var l *Link
	if shared {
		l = links.byClient[client]
	}
	if l == nil {
		l = start(client)
		l.shared = shared
	}
	if shared {
		links.byClient[client] = l
	}
	l.users++
	owner.OnStop(l.release)
	return l
}

func start(client rueidis.Client) *Link {
	l := &Link{client: client, svc: service.New(), troubled: service.NewSignal()}
	l.clock.start()
	l.hub = newHub(l)
	l.followLayout()
	return l
}

// OnStop runs fn when the owner stops, and keeps the link open until it has returned.
func (l *Link) OnStop(owner *service.Service, fn func()) {
	links.Lock()
	defer links.Unlock()
	l.users++
	owner.OnStop(func() {
		defer l.release()
		fn()
	})
}

func (l *Link) release() {
	links.Lock()
	l.users--
	last := l.users == 0
	if last && l.shared {
		delete(links.byClient, l.client)
	}
	links.Unlock()
	if last {
		_ = l.svc.Close(service.Shutdown{}) // it has nothing to deliver
	}
}

// RedisTime returns what Redis's clock shows at t, in Unix milliseconds. Until the
// first heartbeat, that is this process's clock.
func (l *Link) RedisTime(t time.Time) int64 { return l.clock.at(t) }

// Follow sends a command through the client, which follows redirects. It is for a key whose slot is moving.
func (l *Link) Follow(ctx context.Context, c command.Command) rueidis.RedisResult {
	return command.Send(ctx, l.client, c)[0]
}
