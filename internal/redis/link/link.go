// Package link holds what everything opened on one Redis client shares: one view of
// the servers, one subscription connection, one heartbeat and one clock.
//
// A subscription can die without a word: the network goes silent, or a failover
// leaves it on a server that no longer gets the messages. So the link keeps
// publishing to a channel of its own, through every primary, and believes in the
// subscription only while those heartbeats come back.
package link

import (
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/service"
)

// Link is the shared part of one client. It is safe for concurrent use.
type Link struct {
	client rueidis.Client
	svc    *service.Service
	clock  clock
	view   atomic.Pointer[View]
	hub    *hub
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
	}
	if shared {
		links.byClient[client] = l
	}
	l.users++
	owner.OnStop(func() { l.release(shared) })
	return l
}

func start(client rueidis.Client) *Link {
	l := &Link{client: client, svc: service.New()}
	l.clock.start()
	l.hub = newHub(l)
	l.followLayout()
	return l
}

func (l *Link) release(shared bool) {
	links.Lock()
	l.users--
	last := l.users == 0
	if last && shared {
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
