package cache

import (
	"sync"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/invalidation"
	"github.com/shopcache/shopcache/cache/internal/peers"
	"github.com/shopcache/shopcache/internal/settings"
)

// maxFollowed bounds the caches that one Loader follows. Entries that are built on further ones are misses.
const maxFollowed = 64

// checker returns the Checker of a Loader. An entry that another instance has loaded may be
// built on a cache that nothing in this process has open. The Loader then follows that cache
// itself, on its own client, until it is closed. If the cache is on another Redis, the
// log that it finds is not the entry's, and the entry is a miss.
func (in *instance) checker(client rueidis.Client, own InvalidatorConfig) *peers.Checker {
	var (
		mu       sync.Mutex
		followed = map[string]bool{}
	)
	follow := func(start string) {
		name := entry.CacheName(start)
		mu.Lock()
		defer mu.Unlock()
		if followed[name] || len(followed) == maxFollowed || settings.Name("Name", name) != nil || !in.svc.Enter() {
			return
		}
		defer in.svc.Leave()
		followed[name] = true
		other := newInstance(client, InvalidatorConfig{Name: name, RedisTimeout: own.RedisTimeout, MinReplicas: own.MinReplicas, Logger: own.Logger})
		other.peer.OnlyListens = true
		other.start(invalidation.Nobody{})
		in.svc.OnStop(func() { _ = other.bus.Close(nil) }) // it has sent no invalidation that could be left
	}
	return &peers.Checker{Own: in.peer, Follow: follow}
}
