package cache

import (
	"math/rand/v2"
	"time"

	"github.com/shopcache/shopcache/internal/settings"
)

// aheadShare is the last part of an entry's life, in which a hot key is refreshed: a fifth.
const aheadShare = 5

// freshRange returns the least and the greatest time for which a row is fresh,
// or zeros if it is not to be cached. It may call TTLFor.
func (c *Config[K, V]) freshRange(key K, r row[V]) (least, most time.Duration) {
	ttl, above := c.TTL, c.Jitter
	if !r.found {
		ttl = c.NotFoundTTL
	} else if c.TTLFor != nil {
		if own := c.TTLFor(key, r.value); own != 0 {
			ttl, above = min(own, settings.MaxDuration), 0
		}
	}
	if ttl < 0 {
		return 0, 0
	}
	return max(scale(ttl, 1-c.Jitter), time.Millisecond), max(scale(ttl, 1+above), time.Millisecond)
}

// lifetimes draws how long a new entry is fresh, and how long Redis keeps it.
// Both are zero for an entry that is not to be cached.
func (c *Config[K, V]) lifetimes(key K, r row[V]) (fresh, kept time.Duration) {
	least, most := c.freshRange(key, r)
	if most == 0 {
		return 0, 0
	}
	fresh = least + rand.N(most-least+1)
	return fresh, fresh + c.staleFor(r.found)
}

// staleFor returns how long past its TTL an entry is of use.
func (c *Config[K, V]) staleFor(found bool) time.Duration {
	if !found {
		return 0
	}
	return max(c.StaleWhileRevalidate, c.StaleIfError)
}

// localLifetime draws how long an entry that is fresh for so long stays in process memory.
func (c *Config[K, V]) localLifetime(fresh time.Duration) time.Duration {
	return min(fresh, scale(c.LocalTTL, 1-c.Jitter*rand.Float64()))
}

func scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }
